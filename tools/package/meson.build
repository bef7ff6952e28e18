# What `meson install` gives besides the program. Both libraries are made of the objects that the program is made of.
cpp = meson.get_compiler('cpp')
python3 = find_program('python3', native: true)
nm = find_program('nm')
is_installed_whole = not meson.is_subproject()

include_roots = []
foreach folder : ['graph', 'layers', 'io', 'training']
  include_roots += meson.project_source_root() / folder / 'include'
endforeach
public_api = custom_target(
  'public-api',
  input: lamina_libraries,
  output: ['lamina', 'exports.map'],
  depfile: 'public-api.d',
  command: [
    [python3, files('public_api.py'), '--nm', nm, '--include', include_roots, '--archives', '@INPUT@'],
    ['--headers', '@OUTPUT0@', '--version-script', '@OUTPUT1@', '--depfile', '@DEPFILE@', '--', cpp.cmd_array()],
  ],
  install: is_installed_whole,
  install_dir: [get_option('includedir'), false],
  install_tag: ['devel', false],
)

# The layout of the public classes may change with each minor version.
version_parts = meson.project_version().split('.')
soversion = version_parts[0] + '.' + version_parts[1]
link_args = ['-Wl,--version-script=' + public_api[1].full_path()]
# Whatever the script says, gold exports the inline functions that libstdc++ defines too.
if cpp.get_linker_id() == 'ld.gold'
  link_args += '-fuse-ld=bfd'
endif
shared_lamina = shared_library(
  'lamina',
  link_whole: lamina_libraries,
  link_args: link_args,
  link_depends: public_api[1],
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
if not is_installed_whole
  subdir_done()
endif

static_lamina = custom_target(
  input: [public_api[1], lamina_libraries],
  output: 'liblamina.a',
  command: [
    [python3, files('static_library.py'), find_program('ld.bfd', 'ld'), nm, find_program('objcopy'), find_program('ar')],
    ['@OUTPUT@', '@INPUT@'],
  ],
  install: true,
  install_dir: get_option('libdir'),
  install_tag: 'devel',
)

prefix = get_option('prefix')
libdir = prefix / get_option('libdir')
package_targets = [public_api, shared_lamina, static_lamina]
foreach name, folder : {
  'lamina.pc': 'pkgconfig',
  'lamina-c.pc': 'pkgconfig',
  'lamina-config.cmake': 'cmake/lamina',
  'lamina-config-version.cmake': 'cmake/lamina',
}
  package_targets += custom_target(
    input: [shared_lamina, name + '.in'],
    output: name,
    command: [
      [python3, files('describe.py'), find_program('readelf'), '@INPUT@', '@OUTPUT@', libdir / folder],
      ['prefix=' + prefix, 'libdir=' + libdir, 'includedir=' + prefix / get_option('includedir')],
      ['version=' + meson.project_version(), 'soversion=' + soversion],
    ],
    install: true,
    install_dir: get_option('libdir') / folder,
    install_tag: 'devel',
  )
endforeach

if meson.can_run_host_binaries()
  package_targets += custom_target(
    output: 'config.schema.json',
    command: [lamina_program, 'help', '--schema', '--device', 'cpu'],
    capture: true,
    install: true,
    install_dir: get_option('datadir') / 'lamina',
  )
endif

install_man('lamina.1')
install_data('lamina.bash', rename: 'lamina', install_dir: get_option('datadir') / 'bash-completion/completions')

# Laid out as in the checkout, so that the links between them hold.
doc_folder = get_option('datadir') / 'doc/lamina'
install_data('../../CHANGELOG.md', '../../LICENSE', '../../README.md', install_dir: doc_folder, install_tag: 'doc')
install_subdir(meson.project_source_root() / 'docs', install_dir: doc_folder, install_tag: 'doc')
install_subdir(
  meson.project_source_root() / 'examples',
  install_dir: doc_folder,
  install_tag: 'doc',
  # The first two need the checkout, and the rest is what running the examples leaves.
  exclude_files: ['meson.build', 'data/prepare'],
  exclude_directories: ['data/__pycache__', 'data/clothes', 'data/fortunes', 'data/runs', 'plugin/runs', 'runs'],
)
