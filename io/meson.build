io_include = include_directories('include')
io_private_include = include_directories('src')

io_batches = {
  'rows': files(
    'src/arrays/array_rows.cpp',
    'src/arrays/change_watch.cpp',
    'src/arrays/idx.cpp',
    'src/arrays/load_array.cpp',
    'src/arrays/npy.cpp',
    'src/arrays/output_guard.cpp',
    'src/arrays/save_arrays.cpp',
    'src/containers/elements.cpp',
    'src/pictures/resample.cpp',
    'src/pictures/save_png.cpp',
    'src/tables/columns.cpp',
    'src/tables/csv_writer.cpp',
    'src/tables/date_columns.cpp',
    'src/tables/dates.cpp',
    'src/tables/header.cpp',
    'src/tables/number_columns.cpp',
    'src/tables/numbers.cpp',
    'src/tables/records.cpp',
    'src/tables/stray_quotes.cpp',
    'src/tables/table.cpp',
  ),
  'pictures': files(
    'src/pictures/decode_bmp.cpp',
    'src/pictures/decode_gif.cpp',
    'src/pictures/decode_jpeg.cpp',
    'src/pictures/decode_png.cpp',
    'src/pictures/decode_tiff.cpp',
    'src/pictures/decode_webp.cpp',
    'src/pictures/read_picture.cpp',
  ),
  'files': files(
    'src/configs/json.cpp',
    'src/configs/override.cpp',
    'src/configs/placed.cpp',
    'src/configs/yaml.cpp',
    'src/configs/yaml_text.cpp',
    'src/configs/yaml_writer.cpp',
    'src/containers/byte_range.cpp',
    'src/containers/checksum.cpp',
    'src/containers/file_image.cpp',
    'src/containers/file_stamp.cpp',
    'src/containers/folders.cpp',
    'src/containers/input.cpp',
    'src/containers/output.cpp',
    'src/containers/plain_file.cpp',
    'src/containers/seal.cpp',
    'src/containers/standard_streams.cpp',
    'src/containers/zip_archive.cpp',
    'src/containers/zip_writer.cpp',
    'src/events/event_file.cpp',
    'src/functions.cpp',
    'src/hdf5/hdf5_driver.cpp',
    'src/hdf5/hdf5_heap.cpp',
    'src/hdf5/hdf5_library.cpp',
    'src/hdf5/hdf5_lzf.cpp',
    'src/hdf5/hdf5_reader.cpp',
    'src/hdf5/hdf5_storage.cpp',
    'src/hdf5/hdf5_writer.cpp',
    'src/text/unicode.cpp',
  ),
  'stored_png': files('src/pictures/stored_png.cpp'),
  'hub': files(
    'src/hub/cache.cpp',
    'src/hub/http.cpp',
    'src/hub/hub_client.cpp',
    'src/hub/names.cpp',
    'src/hub/partial_blob.cpp',
    'src/hub/progress.cpp',
    'src/hub/published_files.cpp',
    'src/hub/published_folder.cpp',
    'src/hub/published_weights.cpp',
    'src/hub/safetensors.cpp',
    'src/hub/settings.cpp',
    'src/hub/snapshot.cpp',
  ),
  'tokenizers': files(
    'src/text/whole_characters.cpp',
    'src/tokenizers/added_tokens.cpp',
    'src/tokenizers/characters.cpp',
    'src/tokenizers/decoder.cpp',
    'src/tokenizers/description.cpp',
    'src/tokenizers/steps.cpp',
    'src/tokenizers/subwords.cpp',
    'src/tokenizers/templates.cpp',
    'src/tokenizers/tokenizer.cpp',
  ),
  'keras': files(
    'src/keras/config/calls.cpp',
    'src/keras/config/config_reader.cpp',
    'src/keras/config/config_writer.cpp',
    'src/keras/file_kinds.cpp',
    'src/keras/legacy/added_losses.cpp',
    'src/keras/legacy/arguments.cpp',
    'src/keras/legacy/compile.cpp',
    'src/keras/legacy/interpolation.cpp',
    'src/keras/legacy/kernels.cpp',
    'src/keras/legacy/model.cpp',
    'src/keras/legacy/ops.cpp',
    'src/keras/legacy/weights.cpp',
    'src/keras/long_lists.cpp',
    'src/keras/model_file.cpp',
    'src/keras/model_reader.cpp',
    'src/keras/own_contents.cpp',
    'src/keras/weights/saved_parts.cpp',
    'src/keras/weights/variable_reader.cpp',
    'src/keras/weights/vocabularies.cpp',
    'src/keras/weights/weights.cpp',
  ),
}

# Debian's plain hdf5 may be the build for MPI.
hdf5_dep = dependency('hdf5-serial', 'hdf5', method: 'pkg-config', version: '>=1.10.7', include_type: 'system')
zip_dep = dependency('libzip', include_type: 'system')
zlib_dep = dependency('zlib', include_type: 'system')
# Only headers, and no pkg-config file.
meson.get_compiler('cpp').has_header('protozero/pbf_writer.hpp', required: true)
meson.get_compiler('cpp').has_header('stb/stb_image.h', required: true)

io_private_deps = [
  graph_dep,
  hdf5_dep,
  zip_dep,
  zlib_dep,
  dependency('fmt', include_type: 'system'),
  dependency('icu-uc', include_type: 'system'),
  dependency('libcrypto', include_type: 'system'),
  dependency('libcurl', version: '>=7.62', include_type: 'system'),
  dependency('libdeflate', include_type: 'system'),
  dependency('libgif', include_type: 'system'),
  dependency('libjpeg', include_type: 'system'),
  dependency('liblzf', include_type: 'system'),
  dependency('libpng', include_type: 'system'),
  dependency('libtiff-4', version: '>=4.5', include_type: 'system'),
  dependency('libwebp', include_type: 'system'),
  dependency('libwebpdemux', include_type: 'system'),
  dependency('nlohmann_json', include_type: 'system'),
  dependency('yaml-cpp', include_type: 'system'),
]
# These run for each row or element.
io_hot_batches = ['rows', 'pictures']
io_objects = []
foreach name, sources : io_batches
  io_objects += static_library(
    'io_' + name,
    sources,
    include_directories: [io_include, io_private_include],
    dependencies: io_private_deps,
    cpp_args: library_args,
    pic: true,
    override_options: name in io_hot_batches ? hot_options : batch_options,
  ).extract_all_objects(recursive: false)
endforeach
io_library = static_library('lamina_io', objects: io_objects, dependencies: io_private_deps, pic: true)
io_dep = declare_dependency(link_with: io_library, include_directories: io_include, dependencies: graph_dep)
