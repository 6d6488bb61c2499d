add_subdirectory(log)
add_subdirectory(text)
