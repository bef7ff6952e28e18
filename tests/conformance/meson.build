# Debian's numpy and h5py belong to /usr/bin/python3, which need not be the one on the PATH.
python = find_program('/usr/bin/python3', 'python3')
check = [files('check.py'), meson.project_build_root() / 'lamina']

foreach device : ['cpu', 'reference']
  foreach group : ['core', 'layers', 'legacy', 'sequence', 'training', 'updates']
    test(
      '@0@ on @1@'.format(group, device),
      python,
      args: check + ['--group', group, '--device', device],
      suite: 'conformance',
      timeout: 900,
    )
  endforeach
endforeach
