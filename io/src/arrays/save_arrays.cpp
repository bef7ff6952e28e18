#include <lamina/graph/error.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/io/arrays.h>

#include "arrays/formats.h"
#include "containers/files.h"
#include "containers/output.h"
#include "containers/standard_streams.h"
#include "hdf5/hdf5_file.h"
#include "tables/csv_writer.h"
#include "text/ascii.h"

namespace lamina {
namespace io {
namespace {

namespace fs = std::filesystem;

/// Standard output gets CSV.
std::string lower_case_extension(const fs::path& path) {
  return is_standard_output(path.native()) ? ".csv" : lower_case(path.extension().string());
}

void write_npy(const fs::path& path, const Tensor& array) {
  AtomicFile file(path);
  file.write(npy_header(array.spec()));
  file.write({reinterpret_cast<const char*>(detail::bytes_of(array)), array.spec().bytes()});
  file.commit();
}

void write_hdf5(const fs::path& path, const Tensors& arrays) {
  Hdf5Writer writer;
  for (size_t i = 0; i < arrays.size(); ++i) writer.add_array(format_text("output_{}", i), arrays[i]);
  AtomicFile file(path);
  file.write(writer.finish());
  file.commit();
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
  });
  if (!is_standard_output(path.native())) check_file_target(path);
}

}  // namespace io

void save_arrays(const std::string& path, const TensorList& arrays) {
  io::check_array_target(path, arrays.size());
  const std::string extension = io::lower_case_extension(path);
  located({path}, [&] {
    Tensors wide;
    for (const Tensor& array : arrays) wide.push_back(detail::widened(array));
    if (extension == ".npy") return io::write_npy(path, wide.front());
    return extension == ".csv" ? io::write_csv(path, {}, wide) : io::write_hdf5(path, wide);
  });
}

}  // namespace lamina
