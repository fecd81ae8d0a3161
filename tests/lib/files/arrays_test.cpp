#include <zlib.h>

#include "files/arrays.hpp"
#include "files/npy.hpp"
#include "files/png.hpp"
#include "files/safetensors.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "util/text.hpp"

namespace harmonium::test {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& descr, const std::string& shape, const std::string& values,
                bool fortran = false, char version = 1) {
  const auto header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", descr,
                                  fortran ? "True" : "False", shape);
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + values;
}

std::string gzipped(const Scratch& scratch, const std::string& name, const std::string& bytes) {
  gzFile file = gzopen((scratch / name).c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return scratch / name;
}

std::string mnist_like() { return "\0\0\x08\x03\0\0\0\x01\0\0\0\x02\0\0\0\x02\x00\x7F\x80\xFF"s; }

}  // namespace

TEST_CASE(".npy arrays of any layout and type give the same numbers") {
  const auto bytes =
      GENERATE(npy("|u1", "(2, 3)", "\1\0\1\0\0\1"s), npy("|b1", "(2L, 3L)", "\1\0\1\0\0\1"s),
               npy("|u1", "(2, 3)", "\1\0\0\0\1\1"s, true), npy("|i1", "(2, 3)", "\1\0\1\0\0\1"s, false, 2),
               npy(">u2", "(2, 3)", "\0\1\0\0\0\1\0\0\0\0\0\1"s),
               npy("<f2", "(2, 3)", "\0\x3C\0\0\0\x3C\0\0\0\0\0\x3C"s),
               detail::format_npy(torch::tensor({{1, 0, 1}, {0, 0, 1}})));
  CHECK(load_data(Scratch().write("x.npy", bytes))
            .values.to(torch::kLong)
            .equal(torch::tensor({{1, 0, 1}, {0, 0, 1}})));
}

TEST_CASE("IDX bytes are unsigned, whatever the file's name or packing") {
  const Scratch scratch;
  for (const auto& file : {scratch.write("train-images.idx3-ubyte", mnist_like()),
                           gzipped(scratch, "images-idx3-ubyte.gz", mnist_like())}) {
    const auto data = load_data(file);
    CHECK(data.values.to(torch::kLong).equal(torch::tensor({{0, 127, 128, 255}})));
    CHECK(data.shape == std::vector<int64_t>{2, 2});
  }
}

TEST_CASE("a CIFAR-10 record is a label and three planes") {
  const auto data = load_data(Scratch().write(
      "batch.bin", "\x09" + std::string(1024, 1) + std::string(1024, 2) + std::string(1024, '\xFF')));
  CHECK(data.labels.item<int64_t>() == 9);
  CHECK(data.values.view({3, -1}).amin(1).equal(torch::tensor({1, 2, 255}, torch::kByte)));
}

TEST_CASE("a file with several arrays lists them, and gives the one that is named") {
  const Scratch scratch;
  const auto file = scratch.write(
      "x.npz", detail::format_npz({{"images", torch::ones({3, 2})}, {"größe", torch::arange(3)}}));
  CHECK_THROWS_WITH(load_data(file), ContainsSubstring("größe, images"));
  CHECK(load_data(file + ":images").values.equal(torch::ones({3, 2})));
  CHECK(load_data(file, {.labels = "größe"}).labels.equal(torch::arange(3)));
}

TEST_CASE("a cut-off file is refused by name, wherever it is cut") {
  const Scratch scratch;
  const auto array = torch::arange(6, torch::kByte).view({1, 2, 3});
  std::ifstream packed(gzipped(scratch, "packed.gz", "1,2,3\n4,5,6\n"), std::ios::binary);
  const std::map<std::string, std::string> files{
      {"x.npy", detail::format_npy(array)},
      {"x.npz", detail::format_npz({{"a", array}})},
      {"x.idx", mnist_like()},
      {"x.safetensors", detail::format_safetensors({{{"a", array}}, {}})},
      {"x.csv.gz", {std::istreambuf_iterator(packed), {}}}};
  for (const auto& [name, bytes] : files) {
    CHECK_NOTHROW(load_data(scratch.write(name, bytes)));
    for (size_t size = 0; size < bytes.size(); size += 3) {
      CAPTURE(name, size);
      CHECK_THROWS_WITH(load_data(scratch.write(name, bytes.substr(0, size))), ContainsSubstring(name));
    }
  }
}

TEST_CASE("gzip streams may be joined or padded, and no flipped bit passes as other data") {
  const Scratch scratch;
  const auto packed = [&](const std::string& text) {
    std::ifstream file(gzipped(scratch, "packed.gz", text), std::ios::binary);
    return std::string(std::istreambuf_iterator(file), {});
  };
  const auto unpacked = [&](const std::string& bytes) {
    return detail::read_file(scratch.write("x.gz", bytes));
  };
  const std::string text = "1,2,3\n4,5,6\n";
  CHECK(unpacked(packed(text) + packed("7,8,9\n") + std::string(600, '\0')) == text + "7,8,9\n");
  CHECK(unpacked(packed("")).empty());
  constexpr size_t header = 10;
  for (size_t i = header, size = packed(text).size(); i < size; ++i) {
    CAPTURE(i);
    auto damaged = packed(text);
    damaged[i] ^= 1;
    CHECK_THROWS_WITH(unpacked(damaged), ContainsSubstring("damaged"));
  }
}

TEST_CASE("a header that claims too much, or pickled objects, is refused") {
  const Scratch scratch;
  CHECK_THROWS_WITH(load_data(scratch.write("x.npy", npy("<f8", "(4611686018427387904, 4)", "12345678"))),
                    ContainsSubstring("cut off"));
  CHECK_THROWS_WITH(load_data(scratch.write("x.idx", "\0\0\x08\x02\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"s)),
                    ContainsSubstring("cut off"));
  CHECK_THROWS_WITH(load_data(scratch.write("x.npy", npy("|O", "(1,)", "cos\nsystem\n"))),
                    ContainsSubstring("pickled"));
}

TEST_CASE("a folder of pictures gives rows, with labels from its subfolders") {
  const Scratch scratch;
  const auto pictures = torch::randint(256, {2, 3, 4, 5}, make_generator(0), torch::kByte);
  scratch.write("set/dogs/a.PNG", detail::format_png(pictures[1]));
  scratch.write("set/cats/z.png", detail::format_png(pictures[0]));
  const auto data = load_data(scratch / "set");
  CHECK(data.values.equal(pictures.flatten(1)));
  CHECK(data.labels.equal(torch::tensor({0, 1})));
}

TEST_CASE("NumPy's and SciPy's own test files read as they do there, or are refused") {
  const auto folder = shared("formats");
  const auto expected = nlohmann::json::parse(
      detail::read_file(source_folder() / "tests" / "fixtures" / "format_summaries.json"));
  size_t matched = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_directory() || entry.path().parent_path() == folder) continue;
    const auto bytes = detail::read_file(entry);
    const auto arrays =
        detail::read_arrays(entry, bytes).value_or(detail::Arrays{{"", {[&] {
                                                                     return detail::parse_npy(bytes);
                                                                   }}}});
    for (const auto& [variable, decode] : arrays) {
      const auto name = entry.path().filename().string() + ":" + variable;
      CAPTURE(name);
      if (!expected.contains(name)) {
        CHECK_THROWS_AS(decode(), Error);
        continue;
      }
      const auto array = decode().to(torch::kDouble);
      const auto sum =
          (array.flatten() * torch::arange(1, array.numel() + 1, torch::kDouble).sqrt()).sum().item<double>();
      CHECK(array.sizes().vec() == expected[name]["shape"].get<std::vector<int64_t>>());
      CHECK(std::abs(sum - expected[name]["weighted_sum"].get<double>()) <= 1e-12 * std::abs(sum));
      ++matched;
    }
  }
  CHECK(matched == expected.size());
}

TEST_CASE("a cut-off .mat file is refused") {
  const Scratch scratch;
  for (const std::string name : {"testmatrix_4.2c_SOL2", "testmatrix_6.5.1_GLNX86", "testmatrix_7.1_GLNX86",
                                 "testsparse_7.4_GLNX86", "testhdf5_7.4_GLNX86"}) {
    const auto bytes = detail::read_file(shared("formats/mat/" + name + ".mat"));
    for (const size_t missing : {size_t{9}, bytes.size() / 4, bytes.size() / 2}) {
      CAPTURE(name, missing);
      CHECK_THROWS_WITH(load_data(scratch.write("x.mat", bytes.substr(0, bytes.size() - missing))),
                        ContainsSubstring("x.mat"));
      CHECK_NOTHROW(load_data(shared("formats/mat/testmatrix_7.1_GLNX86.mat")));
    }
  }
}

}  // namespace harmonium::test
