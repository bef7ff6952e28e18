# A user's project. installed.py copies it out of the checkout, with the sources.
cmake_minimum_required(VERSION 3.19)
project(user CXX)

foreach(version IN ITEMS 999 0.0.1...0.0.2)
  find_package(lamina ${version} QUIET)
  if(lamina_FOUND)
    message(FATAL_ERROR "lamina ${lamina_VERSION} was taken for ${version}")
  endif()
endforeach()

# As docs/guides/installing.md has it.
find_package(lamina 0.1 REQUIRED)                      # cmake -DCMAKE_PREFIX_PATH=~/.local
add_executable(digits digits.cpp)
target_link_libraries(digits PRIVATE lamina::lamina)   # or lamina::lamina_static

add_executable(custom_layer custom_layer.cpp)
target_link_libraries(custom_layer PRIVATE lamina::lamina)

add_executable(predict predict.cpp)
target_link_libraries(predict PRIVATE lamina::lamina_static)
