graph_sources += files('kernels.cpp')
