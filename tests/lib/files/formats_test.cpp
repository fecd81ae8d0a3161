#include <zlib.h>

#include <cstring>

#include "files/archive.hpp"
#include "files/npy.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

using namespace std::string_literals;

template <typename Number>
std::string packed(std::initializer_list<Number> numbers) {
  std::string bytes(numbers.size() * sizeof(Number), 0);
  std::memcpy(bytes.data(), numbers.begin(), bytes.size());
  return bytes;
}

Tensor two_by_three() { return torch::tensor({{1.0, 0.0, 2.0}, {0.0, 3.0, 0.0}}, torch::kDouble); }

std::string png_chunk(const std::string& content) {
  const auto big_endian = [](size_t number) {
    auto bytes = packed({static_cast<uint32_t>(number)});
    std::ranges::reverse(bytes);
    return bytes;
  };
  return big_endian(content.size() - 4) + content +
         big_endian(crc32(0, reinterpret_cast<const Bytef*>(content.data()), content.size()));
}

/// One row of two pixels.
std::string png_of(char depth, char colour_type, const std::string& pixels, const std::string& chunks = "") {
  const auto row = '\0' + pixels;
  std::string deflated(100, 0);
  uLongf size = deflated.size();
  compress(reinterpret_cast<Bytef*>(deflated.data()), &size, reinterpret_cast<const Bytef*>(row.data()),
           row.size());
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR\0\0\0\2\0\0\0\1"s + depth + colour_type + "\0\0\0"s) + chunks +
         png_chunk("IDAT" + deflated.substr(0, size)) + png_chunk("IEND");
}

/// An element of a version 5 .mat file.
std::string mat_element(uint32_t type, std::string content) {
  const auto tag = packed({type, static_cast<uint32_t>(content.size())});
  content.resize((content.size() + 7) / 8 * 8);
  return tag + content;
}

}  // namespace

TEST_CASE("sparse text formats and Octave's give the same numbers") {
  const auto text = GENERATE(
      as<std::string>(),
      "%%MatrixMarket matrix coordinate real general\n% note\n2 3 3\n1 1 1\n1 3 2e0\n2 2 3\n",
      "%%MatrixMarket matrix array integer general\r\n2 3\r\n1\r\n0\r\n0\r\n3\r\n2\r\n0\r\n",
      "+1 1:1 3:2\n-1 2:3 # note\n", "0 0:1 2:2\r\n1 qid:4 1:3\r\n",
      "# Created by Octave\n# name: x\n# type: matrix\n# rows: 2\n# columns: 3\n 1 0 2\n 0 3 0\n\n\n",
      "# name: s\n# type: string\n# elements: 1\n# length: 1\n7\n\n# name: x\n# type: int32 matrix\n# ndims: "
      "2\n 2 3\n1\n0\n0\n3\n2\n0\n",
      "# name: x\n# type: sparse matrix\n# nnz: 3\n# rows: 2\n# columns: 3\n1 1 1\n2 2 3\n1 3 2\n");
  CAPTURE(text);
  CHECK(load_data(Scratch().write("x.mat", text)).values.equal(two_by_three()));
}

TEST_CASE("a symmetric Matrix Market file is mirrored, and a short one refused") {
  const Scratch scratch;
  const std::string banner = "%%MatrixMarket matrix coordinate pattern symmetric\n";
  CHECK(load_data(scratch.write("x.mtx", banner + "2 2 1\n2 1\n"))
            .values.equal(1 - torch::eye(2, torch::kDouble)));
  CHECK_THROWS_WITH(load_data(scratch.write("x.mtx", banner + "2 2 2\n2 1\n")), ContainsSubstring("cut off"));
  CHECK_THROWS_WITH(load_data(scratch.write("x.mtx", banner + "4000000 4000000 1\n2 1\n")),
                    ContainsSubstring("memory"));
}

TEST_CASE("Octave's two variables are never one table") {
  const Scratch scratch;
  const auto variable = [](const std::string& name, const std::string& row) {
    return "# name: " + name + "\n# type: matrix\n# rows: 1\n# columns: 2\n " + row + "\n\n";
  };
  const auto file = scratch.write("two.mat", variable("x", "1 2") + variable("y", "3 4"));
  CHECK_THROWS_WITH(load_data(file), ContainsSubstring("(x, y)"));
  CHECK(load_data(file + ":y").values.equal(torch::tensor({{3.0, 4.0}}, torch::kDouble)));
}

TEST_CASE("SciPy's sparse layouts give the same numbers") {
  const auto whole = [](const std::vector<int64_t>& numbers) { return torch::tensor(numbers); };
  const std::map<std::string, NamedTensors> layouts{
      {"csr", {{"data", whole({1, 2, 3})}, {"indices", whole({0, 2, 1})}, {"indptr", whole({0, 2, 3})}}},
      {"csc", {{"data", whole({1, 3, 2})}, {"indices", whole({0, 1, 0})}, {"indptr", whole({0, 1, 2, 3})}}},
      {"coo", {{"data", whole({1, 2, 1, 2})}, {"row", whole({0, 0, 1, 1})}, {"col", whole({0, 2, 1, 1})}}},
      {"bsr",
       {{"data", whole({1, 0, 0, 3, 2, 0}).view({3, 2, 1})},
        {"indices", whole({0, 1, 2})},
        {"indptr", whole({0, 3})}}},
      {"dia", {{"data", whole({1, 3, 9, 9, 9, 2}).view({2, 3})}, {"offsets", whole({0, 2})}}}};
  for (const auto& [layout, parts] : layouts) {
    detail::Members members{{"format.npy", "a header, and then " + layout},
                            {"shape.npy", detail::format_npy(whole({2, 3}))}};
    for (const auto& [name, part] : parts) members[name + ".npy"] = detail::format_npy(part);
    CAPTURE(layout);
    CHECK(load_data(Scratch().write("x.npz", detail::pack_zip(members)))
              .values.to(torch::kDouble)
              .equal(two_by_three()));
  }
}

TEST_CASE("a complex sparse matrix in a version 4 .mat is refused") {
  // Its columns are the row, the column, the real part and the imaginary one. The last row gives the size.
  const auto bytes = packed({2, 2, 4, 0, 2}) + "x\0"s + packed({1.0, 2.0, 1.0, 2.0, 5.0, 0.0, 7.0, 0.0});
  CHECK_THROWS_WITH(load_data(Scratch().write("x.mat", bytes)), ContainsSubstring("complex"));
}

TEST_CASE("the plain array is taken from beside those that cannot be read") {
  const Scratch scratch;
  const auto matrix = [](uint32_t kind, const std::string& name, const std::string& content) {
    return mat_element(14, mat_element(6, packed({kind, 0U})) + mat_element(5, packed({1, 1})) +
                               mat_element(1, name) + content);
  };
  const auto object =
      mat_element(14, mat_element(6, packed({17, 0})) + mat_element(1, "table") + mat_element(1, "MCOS") +
                          mat_element(1, "string") + matrix(13, "", mat_element(6, packed({1}))));
  const auto plain = matrix(6, "x", mat_element(9, packed({2.5})));
  const auto header = "MATLAB 5.0 MAT-file" + std::string(97, ' ') + std::string(8, 0) + "\0\1IM"s;
  for (const auto& variables : {object + plain, plain + object})
    CHECK(load_data(scratch.write("x.mat", header + variables)).values.item<double>() == 2.5);

  const std::string json = R"({"__metadata__":null,"x":{"dtype":"F64","shape":[1],"data_offsets":[0,8]},)"
                           R"("q":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[8,9]}})";
  const auto file = scratch.write("x.safetensors", packed({json.size()}) + json + packed({2.5}) + "q");
  CHECK(load_data(file).values.item<double>() == 2.5);
  CHECK_THROWS_WITH(load_data(file + ":q"), ContainsSubstring("F8_E4M3"));
}

TEST_CASE("a PNG gives its stored values, over white") {
  const Scratch scratch;
  const auto pixels = [&](const std::string& bytes, int reader = 2) {
    const auto values = load_data(scratch.write("x.png", bytes), {.reader = reader}).values.flatten();
    return std::pair(values[0].item<int>(), values[1].item<int>());
  };
  const auto drawn_in_alpha = png_of(8, 4, "\0\xFF\0\0"s);
  CHECK(pixels(drawn_in_alpha) == std::pair(0, 255));
  CHECK_THAT(run({"data", scratch / "x.png"}).err, ContainsSubstring("over white"));
  CHECK(pixels(drawn_in_alpha, 1) == std::pair(0, 0));
  CHECK(pixels(png_of(8, 0, "\x10\x80", png_chunk("gAMA\0\1\x86\xA0"s))) == std::pair(16, 128));
  CHECK(pixels(png_of(16, 0, "\x0F\xFF\0\7"s)) == std::pair(4095, 7));
}

TEST_CASE("hidden folders of pictures are skipped, and links followed") {
  const Scratch scratch;
  for (const auto* name : {"set/a/1.png", "set/a/.ipynb_checkpoints/1.png", "elsewhere/1.png"})
    scratch.write(name, png_of(8, 0, "ab"));
  std::filesystem::create_directory_symlink(scratch / "elsewhere", scratch / "set/b");
  std::filesystem::create_directory_symlink(scratch / "set", scratch / "set/a/loop");
  CHECK(load_data(scratch / "set").label_names == Words{"a", "b"});
  CHECK(load_data(scratch / "set", {.reader = 1}).label_names == Words{"a/.ipynb_checkpoints", "a"});
}

}  // namespace harmonium::test
