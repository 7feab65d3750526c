# An app outside the project, on each of the two libraries.
cmake_minimum_required(VERSION 3.10)
project(app CXX)
find_package(dlr 1.10 REQUIRED)

foreach(library dlr dlr_static)
  add_executable(on_${library} app.cc)
  target_link_libraries(on_${library} dlr::${library})
endforeach()
