# Debian's numpy and h5py belong to /usr/bin/python3, which need not be the one on the PATH.
python = find_program('/usr/bin/python3', 'python3')
check = [files('check.py'), meson.project_build_root() / 'lamina']

supported_cases = []
foreach case : import('fs').read('supported.txt').split()
  supported_cases += ['--case', case]
endforeach

foreach device : ['cpu', 'reference']
  foreach name, selection : {'core': ['--group', 'core'], 'others': supported_cases}
    test(
      '@0@ on @1@'.format(name, device),
      python,
      args: check + selection + ['--device', device],
      suite: 'conformance',
      timeout: 900,
    )
  endforeach
endforeach
