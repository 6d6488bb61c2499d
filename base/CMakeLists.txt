add_subdirectory(text)
add_subdirectory(table)
