cmake_minimum_required(VERSION 3.19)
project(lamina_c_examples C)

find_package(lamina 0.1 REQUIRED)
foreach(name IN ITEMS generate predict stream train)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE lamina::lamina)
endforeach()

add_executable(predict_static predict.c)
target_link_libraries(predict_static PRIVATE lamina::lamina_static)
