# A user's project. installed.py copies it out of the checkout, with the sources.
cmake_minimum_required(VERSION 3.19)
project(user CXX)

foreach(version IN ITEMS 999 0.0.1...0.0.2)
  find_package(lamina ${version} QUIET)
  if(lamina_FOUND)
    message(FATAL_ERROR "lamina ${lamina_VERSION} was taken for ${version}")
  endif()
endforeach()
find_package(lamina 0.1 REQUIRED)

foreach(name IN ITEMS digits custom_layer)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE lamina::lamina)
endforeach()

add_executable(predict predict.cpp)
target_link_libraries(predict PRIVATE lamina::lamina_static)
