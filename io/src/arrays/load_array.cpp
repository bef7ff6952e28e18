#include <lamina/graph/error.h>
#include <lamina/io/arrays.h>

#include <algorithm>

#include "arrays/change_watch.h"
#include "arrays/formats.h"
#include "arrays/source.h"
#include "containers/zip_archive.h"
#include "hdf5/hdf5_file.h"

namespace lamina {
namespace io {

/// File names and keys may both hold colons, so the disk decides where the name ends.
Source split(const std::string& source) {
  std::error_code ignored;
  if (std::filesystem::exists(source, ignored)) return {source};
  for (size_t colon = source.rfind(':'); colon != std::string::npos && colon > 0;
       colon = source.rfind(':', colon - 1)) {
    const std::string file = source.substr(0, colon);
    if (std::filesystem::is_regular_file(file, ignored)) return {file, source.substr(colon + 1)};
  }
  // The file is missing. This only picks the name for the message.
  for (const std::string_view ending : {".npz:", ".h5:", ".hdf5:"}) {
    const size_t at = source.rfind(ending);
    if (at != std::string::npos) return {source.substr(0, at + ending.size() - 1)};
  }
  return {source};
}

namespace {

[[noreturn]] void refuse_key(const Source& source, std::string_view noun, std::vector<std::string> known) {
  require(!known.empty(), "the file holds no {}.", noun);
  const std::string problem = source.key.empty()
                                  ? format_text("say which {} to read, as in {}:{}.", noun, source.file, known.front())
                                  : format_text("there is no {} '{}'.", noun, source.key);
  constexpr size_t most_listed = 24;
  if (known.size() > most_listed) {
    known[most_listed] = format_text("and {} more", known.size() - most_listed);
    known.resize(most_listed + 1);
  }
  refuse("{} The file has: {}.", problem, known);
}

Tensor read_single_array(ByteSource& bytes, std::optional<DType> dtype) {
  Magic magic = {};
  if (bytes.most_bytes() >= magic.size()) bytes.read(magic.data(), magic.size());
  require(magic == npy_magic || is_idx(magic), "this is not an npy, npz, HDF5 or IDX file.");
  return read_elements(bytes, magic == npy_magic ? read_npy_header(bytes) : read_idx_header(magic, bytes), dtype);
}

Tensor read_npz(const Source& source, std::optional<DType> dtype) {
  constexpr std::string_view ending = ".npy";
  const ZipReader archive(source.file);
  const std::string member = archive.has(source.key) ? source.key : source.key + std::string(ending);
  if (!archive.has(member)) {
    std::vector<std::string> keys;
    for (const std::string& name : archive.names()) {
      if (name.ends_with(ending)) keys.push_back(name.substr(0, name.size() - ending.size()));
    }
    refuse_key(source, "array", keys);
  }
  return located({source.file + ":" + source.key}, [&] { return read_single_array(*archive.open(member), dtype); });
}

Tensor read_hdf5(const Source& source, std::optional<DType> dtype) {
  const Hdf5Reader file(source.file, Hdf5Reader::Reach::other_files);
  const std::string dataset = source.key.substr(source.key.starts_with('/') ? 1 : 0);
  if (file.kind_of(dataset) != Hdf5Reader::Kind::dataset) {
    std::vector<std::string> datasets;
    for (const std::string& path : file.paths()) {
      const Hdf5Reader::Kind kind = file.kind_of(path);
      require(path != dataset || kind == Hdf5Reader::Kind::group,
              "'/{}' is damaged, or a link to nothing or to a file that is open for writing.", path);
      if (kind == Hdf5Reader::Kind::dataset) datasets.push_back("/" + path);
    }
    refuse_key(source, "dataset", datasets);
  }
  return located({source.file + ":" + source.key}, [&] { return file.read_array(dataset, dtype); });
}

Tensor read_array(const Source& source, FileFormat format, std::optional<DType> dtype) {
  if (format == FileFormat::zip) return read_npz(source, dtype);
  if (format == FileFormat::hdf5) return read_hdf5(source, dtype);
  require(source.key.empty(), "this is not an npz or HDF5 file, so it has no '{}' inside.", source.key);
  return read_single_array(*open_unpacked(source.file), dtype);
}

}  // namespace
}  // namespace io

Tensor load_array(const std::string& source, std::optional<DType> dtype) {
  require(!source.empty(), "an array's source is empty. Write file.npy, file.npz:key or file.h5:/dataset.");
  const io::Source parts = io::split(source);
  Tensor array;
  located({parts.file}, [&] {
    const io::FileFormat format = io::format_of(parts.file);
    io::ChangeWatch(parts.file).during([&] { array = io::read_array(parts, format, dtype); });
  });
  return array;
}

}  // namespace lamina
