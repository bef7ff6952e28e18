#include <lamina/graph/detail/storage.h>
#include <lamina/graph/error.h>
#include <lamina/io/arrays.h>
#include <lamina/io/detail/files.h>
#include <unistd.h>

#include <utility>

#include "arrays/formats.h"
#include "containers/hdf5_file.h"
#include "containers/output.h"

namespace lamina {
namespace io {
namespace {

namespace fs = std::filesystem;

std::string lower_case_extension(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& c : extension) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return extension;
}

void write_npy(const fs::path& path, const Tensor& array) {
  AtomicFile file(path);
  file.write(npy_header(array.spec()));
  file.write({reinterpret_cast<const char*>(detail::bytes_of(array)), array.spec().bytes()});
  file.commit();
}

int64_t rows_of(const Tensor& array) { return array.rank() == 0 ? 1 : int64_t{array.shape()[0]}; }

void append_row(std::string& line, const Tensor& array, int64_t row) {
  const int64_t width = array.shape().elements() / rows_of(array);
  detail::with_element_type(array.dtype(), [&]<class Element>(Element) {
    for (const Element value : array.values<Element>().subspan(row * width, width)) {
      if (!line.empty()) line += ',';
      line += to_text(+value);  // a bool as 0 or 1
    }
  });
}

void write_csv(const fs::path& path, const Tensors& arrays) {
  const int64_t rows = rows_of(arrays.front());
  for (const Tensor& array : arrays) {
    require(rows_of(array) == rows, "arrays of {} and {} rows cannot stand side by side. Write a .h5 file.", rows,
            rows_of(array));
  }
  AtomicFile file(path);
  std::string pending;
  for (int64_t row = 0; row < rows; ++row) {
    std::string line;
    for (const Tensor& array : arrays) append_row(line, array, row);
    pending.append(line).push_back('\n');
    if (pending.size() >= size_t{1} << 16) file.write(std::exchange(pending, {}));
  }
  file.write(pending);
  file.commit();
}

void write_hdf5(const fs::path& path, const Tensors& arrays) {
  Hdf5Writer file;
  for (size_t i = 0; i < arrays.size(); ++i) file.add_array(format_text("output_{}", i), arrays[i]);
  write_file(path, file.finish());
}

}  // namespace

void check_array_target(const fs::path& path, size_t array_count) {
  located({path.string()}, [&] {
    const std::string extension = lower_case_extension(path);
    require(extension == ".npy" || extension == ".csv" || extension == ".h5" || extension == ".hdf5",
            "the name of a file for arrays must end in .npy, .csv or .h5.");
    require(array_count > 0, "there is no array to write.");
    require(extension != ".npy" || array_count == 1, "a .npy file holds one array, but there are {}. Write a .h5 file.",
            array_count);
    std::error_code ignored;
    require(!fs::is_directory(path, ignored), "this is a folder, not a file.");
    const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
    require(fs::is_directory(folder, ignored), "the folder {} does not exist.", folder.string());
    require(::access(folder.c_str(), W_OK) == 0, "the folder {} is not writable.", folder.string());
  });
}

std::string csv_text(std::string_view text) {
  constexpr std::string_view formula_starts = "=+-@\t\r";
  std::string field = !text.empty() && formula_starts.find(text.front()) != std::string_view::npos ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  // Some spreadsheets split at semicolons or tabs.
  return text.find_first_of(",;\t\"\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

}  // namespace io

void save_arrays(const std::filesystem::path& path, const TensorList& arrays) {
  io::check_array_target(path, arrays.size());
  const std::string extension = io::lower_case_extension(path);
  located({path.string()}, [&] {
    if (extension == ".npy") return io::write_npy(path, arrays.front());
    return extension == ".csv" ? io::write_csv(path, arrays) : io::write_hdf5(path, arrays);
  });
}

}  // namespace lamina
