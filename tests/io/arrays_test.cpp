#include <hdf5.h>
#include <lamina/io/arrays.h>
#include <lamina/io/internal/text.h>

#include <cmath>
#include <numeric>

#include "helpers.h"

namespace lamina::io_test {
namespace {

/// What most fixtures hold.
bool is_counting(const Tensor& array) {
  std::vector<double> expected(24);
  std::iota(expected.begin(), expected.end(), 0);
  return array.shape() == Shape{2, 3, 4} && array.to_vector<double>() == expected;
}

std::string load_refusal(const std::string& source, std::optional<DType> dtype = {}) {
  return refusal([&] { load_array(source, dtype); });
}

std::string npy_with(const std::string& dict, const std::string& values) {
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(dict.size()) + '\0' + dict + values;
}

}  // namespace

TEST_CASE("every numeric type is read, in either byte order", "[io]") {
  const std::string file = fixture(GENERATE("arrays.npz:", "arrays.h5:/"));
  const std::vector<std::pair<DType, std::vector<std::string>>> types = {
      {DType::int32, {"i1", "u1", ">i2", "u2", "i4"}},
      {DType::int64, {">u4", ">i8", "u8"}},
      {DType::float32, {"f2", ">f2", "f4", ">f4", "f8", ">f8"}}};
  for (const auto& [dtype, keys] : types) {
    for (const std::string& key : keys) {
      INFO(file << key);
      CHECK(load_array(file + key).dtype() == dtype);
      CHECK(is_counting(load_array(file + key)));
      CHECK(is_counting(load_array(file + key, DType::float64)));
      CHECK(is_counting(load_array(file + key, DType::int32)));
    }
  }
  CHECK(same_array(load_array(file + "bool"), tensor({1, 0, 1}, DType::boolean)));
  CHECK(same_array(load_array(file + "scalar"), tensor(2.5)));
  CHECK(load_array(file + "no_rows").shape() == Shape{0, 3});

  const auto halves = load_array(file + "halves").to_vector<float>();
  CHECK(std::vector(halves.begin(), halves.end() - 1) == std::vector<float>{-1.5F, 0x1p-24F, 65504, -INFINITY});
  CHECK(std::isnan(halves.back()));
}

TEST_CASE("npy of each version, Fortran order and IDX give the same array", "[io]") {
  for (const char* source :
       {"version1.npy", "version2.npy", "version3.npy", "arrays.npz:fortran", "counting.idx", "counting.idx.gz"}) {
    INFO(source);
    CHECK(is_counting(load_array(fixture(source))));
  }
}

TEST_CASE("a compressed HDF5 dataset is converted block by block", "[io]") {
  const Tensor array = load_array(fixture("arrays.h5:group/chunked"), DType::float32);
  std::vector<float> expected;
  for (int row = 0; row < 1000; ++row) expected.resize(expected.size() + 1000, static_cast<float>(row));
  CHECK((array.to_vector<float>() == expected));
}

TEST_CASE("values that the type cannot hold are refused with their row", "[io]") {
  const std::string file = fixture(GENERATE("arrays.npz:", "arrays.h5:/"));
  CHECK_THAT(load_refusal(file + "fraction", DType::int32), Says(file + "fraction: row 2 holds 1.5"));
  CHECK_THAT(load_refusal(file + "fraction", DType::boolean), Says("row 1 holds 2"));
  CHECK_THAT(load_refusal(file + "large"), Says("row 1 holds 9223372036854775808"));
}

TEST_CASE("data that is not numbers is refused", "[io]") {
  const std::string file = fixture(GENERATE("arrays.npz:", "arrays.h5:/"));
  CHECK_THAT(load_refusal(file + "text"), Says("holds text"));
  CHECK_THAT(load_refusal(file + "records"), Says("holds records"));
  CHECK_THAT(load_refusal(file + "complex"), Says("complex: the "));
}

TEST_CASE("a missing file or key is named, with the keys that exist", "[io]") {
  CHECK(load_refusal("absent.npz:x") == "absent.npz: there is no such file.");
  CHECK_THAT(load_refusal(fixture("")), Says("a folder"));
  CHECK_THAT(load_refusal(fixture("arrays.npz:x")), Says("no array 'x'") && Says("fortran"));
  CHECK_THAT(load_refusal(fixture("arrays.npz")), Says("say which array"));
  CHECK_THAT(load_refusal(fixture("arrays.h5:/group")), Says("no dataset '/group'") && Says("/group/chunked"));
  CHECK_THAT(load_refusal(fixture("version1.npy:x")), Says("has no 'x' inside"));
  CHECK_THAT(load_refusal(fixture("generate.py")), Says("not an npy, npz, HDF5 or IDX file"));
}

TEST_CASE("a header that claims more than the file holds is refused", "[io]") {
  const Folder folder;
  const auto with_shape = [&](const std::string& shape) {
    return folder.add("x.npy", npy_with("{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + "}", "abc"));
  };
  CHECK(load_array(with_shape("(3L,)")).to_vector<int>() == std::vector<int>{'a', 'b', 'c'});
  CHECK_THAT(load_refusal(with_shape("(1000000000000,)")), Says("more than the file holds"));
  CHECK_THAT(load_refusal(with_shape("(4294967296, 4294967296)")), Says("more than the file holds"));
  CHECK_THAT(load_refusal(with_shape("(-3,)")), Says("negative"));
  CHECK_THAT(load_refusal(with_shape("(2,)")), Says("more data than its header says"));
  CHECK_THAT(load_refusal(with_shape("(3")), Says("header is damaged"));
  CHECK_THAT(load_refusal(fixture("arrays.h5:/unwritten")), Says("more than the file holds"));
}

TEST_CASE("an array file that is cut anywhere is refused by name", "[io]") {
  const Folder folder;
  const std::vector<std::pair<std::string, std::string>> sources = {{"version1.npy", ""},
                                                                    {"counting.idx", ""},
                                                                    {"counting.idx.gz", ""},
                                                                    {"arrays.npz", ":f4"},
                                                                    {"arrays.h5", ":/f4"}};
  for (const auto& [name, key] : sources) {
    const std::string whole = content_of(fixture(name));
    for (size_t lost = 1; lost <= whole.size(); lost += 1 + whole.size() / 100) {
      INFO(name << " without " << lost << " bytes");
      const std::string path = folder.add(name, whole.substr(0, whole.size() - lost));
      CHECK_THAT(load_refusal(path + key), Says(path));
    }
  }
}

TEST_CASE("a gzip file that ends early is refused as text too", "[io]") {
  const Folder folder;
  const std::string content = content_of(fixture("counting.idx.gz"));
  const std::string path = folder.add("x.gz", content.substr(0, content.size() - 9));
  CHECK_THAT(refusal([&] { io::read_decoded(path, 1 << 20); }), Says("its gzip data ends early"));
}

TEST_CASE("a gzip file with a wrong checksum is refused", "[io]") {
  const Folder folder;
  std::string content = content_of(fixture("counting.idx.gz"));
  content[content.size() - 6] ^= 1;
  CHECK_THAT(load_refusal(folder.add("x.gz", content)), Says("damaged"));
}

TEST_CASE("saved arrays come back, whatever the file is called", "[io]") {
  const Folder folder;
  const std::string stem = folder / "12:30 größe";
  for (const DType dtype : {DType::float32, DType::float64, DType::int32, DType::int64, DType::boolean}) {
    const Tensor matrix = tensor({{1, 0, 7}, {0, -2, 1}}, dtype), scalar = tensor(1, dtype);
    save_arrays(stem + ".npy", matrix);
    save_arrays(stem + ".h5", {matrix, scalar});
    CHECK(same_array(load_array(stem + ".npy", dtype), matrix));
    CHECK(same_array(load_array(stem + ".h5:/output_0", dtype), matrix));
    CHECK(same_array(load_array(stem + ".h5:/output_1", dtype), scalar));
  }
}

TEST_CASE("an HDF5 file is read while the host program has it open with settings of its own", "[io]") {
  const Folder folder;
  const std::string path = folder / "d.h5";
  save_arrays(path, tensor({1.0, 2.0}));
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fclose_degree(access, GENERATE(H5F_CLOSE_DEFAULT, H5F_CLOSE_STRONG));
  const hid_t own = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
  REQUIRE(own >= 0);
  CHECK(load_array(path + ":/output_0").to_vector<float>() == std::vector<float>{1, 2});
  CHECK(H5Fclose(own) >= 0);
  H5Pclose(access);
}

TEST_CASE("an npy file is written as NumPy writes it", "[io]") {
  const Folder folder;
  save_arrays(folder / "x.npy", load_array(fixture("version1.npy")));
  CHECK(content_of(folder / "x.npy") == content_of(fixture("version1.npy")));
}

TEST_CASE("a CSV file has a row a sample, with the arrays side by side", "[io]") {
  const Folder folder;
  save_arrays(folder / "x.csv", {tensor({{0.1, 2}, {-3.5, 4}}), tensor({1, 0}, DType::boolean)});
  CHECK(content_of(folder / "x.csv") == "output_0_0,output_0_1,output_1\n0.1,2,1\n-3.5,4,0\n");
}

TEST_CASE("a target that cannot take the arrays is refused", "[io]") {
  const Folder folder;
  const Tensor two = tensor({1, 2}), three = tensor({1, 2, 3});
  CHECK_THAT(refusal([&] { save_arrays(folder / "x.txt", two); }), Says(".npy, .csv or .h5"));
  CHECK_THAT(refusal([&] { save_arrays(folder / "x.npy", {two, two}); }), Says("holds one array"));
  CHECK_THAT(refusal([&] { save_arrays(folder / "x.csv", {two, three}); }), Says("2 and 3 rows"));
  CHECK_THAT(refusal([&] { save_arrays(folder / "absent/x.h5", two); }), Says("does not exist"));
  CHECK(folder.file_count() == 0);
}

}  // namespace lamina::io_test
