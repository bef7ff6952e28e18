# The double switches stacks in assembly.
if cuda_dep.found() and host_machine.cpu_family() == 'x86_64'
  subdir('double')
endif
