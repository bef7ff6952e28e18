#include "arrays/output_guard.h"

#include <lamina/graph/error.h>

#include <algorithm>

#include "arrays/source.h"
#include "containers/file_stamp.h"
#include "containers/folders.h"
#include "containers/input.h"
#include "containers/standard_streams.h"
#include "hdf5/hdf5_file.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// The file that an input names, and those that its HDF5 dataset takes values from.
std::set<std::string> files_behind(const std::string& input) {
  const Source source = split(input);
  std::set<std::string> files;
  try {
    if (!source.key.empty() && format_of(source.file) == FileFormat::hdf5) {
      const Hdf5Reader file(source.file, Hdf5Reader::Reach::other_files);
      files = file.stored_rows(source.key.substr(source.key.starts_with('/') ? 1 : 0)).files;
    }
  } catch (const InputError&) {
    // Whatever reads the input says what is wrong with it.
  }
  files.insert(source.file);
  return files;
}

bool is_sample_in(const fs::path& folder, const fs::path& file) {
  std::error_code ignored;
  const fs::path outer = fs::canonical(folder, ignored), inner = fs::canonical(file, ignored);
  return std::ranges::mismatch(inner, outer).in2 == outer.end() &&
         (is_of_kind(inner, FileKind::picture) || is_of_kind(inner, FileKind::text));
}

void require_only_outputs(const Hdf5Reader& file) {
  constexpr auto refusal = "this HDF5 file holds {}, which would be lost. Give the output another name.";
  const std::vector<std::string> paths = file.paths();
  for (const std::string& path : paths) {
    constexpr std::string_view stem = "output_";
    const bool is_output = path.starts_with(stem) && path.find_first_not_of("0123456789", stem.size()) == path.npos &&
                           file.kind_of(path) == Hdf5Reader::Kind::dataset;
    require(is_output, refusal, format_text("'/{}'", path));
    require(!file.has_attributes(path), refusal, "attributes");
  }
  require(!file.has_attributes(""), refusal, "attributes");
}

}  // namespace

void require_not_input(const fs::path& output, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  const bool is_stream = is_standard_output(output.native());
  // A terminal is both input and output, and nothing is lost by that.
  if (is_stream && !fs::is_regular_file(standard_output_path, ignored)) return;
  fs::path target = is_stream ? standard_output_path : output;
  // The path may lead through a folder that the command has yet to make, and out of it again.
  if (!fs::exists(target, ignored)) target = fs::weakly_canonical(fs::absolute(target), ignored);
  const FileStamp replaced = stamp_of(target);
  if (replaced == FileStamp()) return;
  const auto is_replaced = [&](const std::string& file) { return stamp_of(file).is_of_same_file(replaced); };
  for (const std::string& input : inputs) {
    if (fs::is_directory(input, ignored) ? is_sample_in(input, target)
                                         : std::ranges::any_of(files_behind(input), is_replaced)) {
      refuse_at({output}, "this is also the file to read{}, which would be lost. Give the output another name.",
                input == output.native() ? "" : " for " + input);
    }
  }
}

void guard_output(const fs::path& output, const std::vector<std::string>& inputs) {
  require_not_input(output, inputs);
  std::error_code ignored;
  if (is_standard_output(output.native()) || !fs::is_regular_file(output, ignored) || fs::is_empty(output, ignored))
    return;
  located({output}, [&] {
    const FileFormat format = format_of(output);
    require(format != FileFormat::zip,
            "this is a model or another archive, which would be lost. Give the output another name.");
    if (format == FileFormat::hdf5) require_only_outputs(Hdf5Reader(output, Hdf5Reader::Reach::other_files));
  });
}

}  // namespace lamina::io
