io_dep = declare_dependency(include_directories: include_directories('include'), dependencies: graph_dep)
