add_subdirectory(log)
add_subdirectory(text)
add_subdirectory(crypto)
add_subdirectory(billing)
