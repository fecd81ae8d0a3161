#include "data/named.hpp"

#include <numeric>
#include <random>

#include "data/download.hpp"
#include "data/generated.hpp"
#include "files/idx.hpp"

namespace harmonium::detail {
namespace {

void require_shape(const Path& file, const Tensor& array, c10::IntArrayRef shape) {
  if (array.sizes() != shape)
    fail("{} holds shape {}, not {}; remove it, to download it again", file.string(), array.sizes().vec(),
         shape.vec());
}

Tensor read_variable(const Path& file, const std::string& variable, c10::IntArrayRef shape) {
  const auto values =
      load_data(std::filesystem::absolute(file).string() + (variable.empty() ? "" : ":" + variable)).values;
  require_shape(file, values, shape);
  return values.to(torch::kByte);
}

Dataset labelled(const Tensor& values, const Tensor& labels) {
  Dataset data(values);
  data.labels = labels.flatten().to(torch::kLong);
  return data;
}

Dataset mnist(const std::string& split) {
  const bool test = split == "test";
  const int64_t rows = test ? 10'000 : 60'000;
  const auto read = [&](const char* kind, const char* md5, int64_t columns) {
    const auto name = fmt::format("{}-{}-ubyte.gz", test ? "t10k" : "train", kind);
    const auto file =
        local_file("mnist", name, {"https://ossci-datasets.s3.amazonaws.com/mnist/" + name, "MD5", md5});
    return read_variable(file, "", {rows, columns})
        .slice(0, split == "validation" ? 50'000 : 0, split == "train" ? 50'000 : rows);
  };
  const auto images = read(
      "images-idx3", test ? "2646ac647ad5339dbf082846283269ea" : "6bbc9ace898e44ae57da46a324031adb", 784);
  return labelled(
      images.view({-1, 28, 28}),
      read("labels-idx1", test ? "27ae3e4e09519cfbb04c329615203637" : "a25bea736e30d166cdddb491f175f624", 1));
}

Dataset newsgroups(const std::string& split) {
  constexpr int64_t rows = 16'242;
  const auto file = local_file("20news", "20news_w100.mat",
                               {"http://www.cs.toronto.edu/~roweis/data/20news_w100.mat", "SHA256",
                                "6667c5459e22eb544a854bff1443edaaea71735cf1af7b12cc5d986e74af7064"});
  // Written out, since the split must never change and the libraries' shuffles may.
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 engine(2010);
  for (size_t i = rows - 1; i > 0; --i) std::swap(order[i], order[engine() % (i + 1)]);
  const std::map<std::string, std::pair<int64_t, int64_t>> ranges{
      {"train", {0, 8500}}, {"validation", {8500, 9745}}, {"test", {9745, rows}}, {"full", {0, 9745}}};
  return labelled(read_variable(file, "documents", {100, rows}).t(),
                  read_variable(file, "newsgroups", {1, rows}) - 1)
      .select(torch::tensor(order).slice(0, ranges.at(split).first, ranges.at(split).second));
}

Dataset silhouettes(const std::string& split) {
  if (split == "full") {
    const auto train = silhouettes("train");
    const auto validation = silhouettes("validation");
    return labelled(torch::cat({train.values, validation.values}).view({-1, 28, 28}),
                    torch::cat({train.labels, validation.labels}));
  }
  const std::string name = "caltech101_silhouettes_28_split1.mat";
  const auto file = local_file("silhouettes", name,
                               {"https://people.cs.umass.edu/~marlin/data/" + name, "SHA256",
                                "eb6735e8d84b1850fabc5590124aab1755e90c9fd28123585324398405e1e42a"});
  const std::map<std::string, std::pair<std::string, int64_t>> parts{
      {"train", {"train", 4100}}, {"validation", {"val", 2264}}, {"test", {"test", 2307}}};
  const auto& [prefix, rows] = parts.at(split);
  // In the file the object is 0, and pixels run down the columns.
  return labelled((1 - read_variable(file, prefix + "_data", {rows, 784})).view({-1, 28, 28}).mT(),
                  read_variable(file, prefix + "_labels", {rows, 1}) - 1);
}

Dataset cifar10(const std::string& split) {
  const Remote remote{"https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
                      "MD5",
                      "c32a1d4ab5d03f1284b67883e8d87530",
                      {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
                       "data_batch_5.bin", "test_batch.bin"}};
  constexpr int64_t per_file = 10'000;
  const int64_t files = split == "test" ? 1 : 5;
  const auto pictures = torch::empty({files, per_file, 3, 32, 32}, torch::kByte);
  const auto labels = torch::empty({files, per_file}, torch::kLong);
  for (int64_t i = 0; i < files; ++i) {
    const auto file = local_file("cifar10", remote.members[split == "test" ? 5 : i], remote);
    const auto bytes = read_file(file);
    const auto part = naming_file(file, [&] { return parse_cifar(bytes); });
    require_shape(file, part.labels, {per_file});
    pictures[i].copy_(part.pictures);
    labels[i].copy_(part.labels);
  }
  return labelled(pictures.flatten(0, 1), labels);
}

NamedSet generated(Dataset (*make)(int64_t, Generator&)) {
  return {{"train", "validation", "test"}, [make](const std::string& split) {
            auto generator = make_generator(split.size());  // The three names differ in length.
            return make(split == "train" ? 5000 : 1000, generator);
          }};
}

}  // namespace

const std::map<std::string, NamedSet>& named_sets() {
  static const std::vector<std::string> splits{"train", "validation", "test", "full"};
  static const std::map<std::string, NamedSet> sets{
      {"mnist", {splits, mnist, {.binarise = "127.5"}, {.dequantise = true, .divide = 256}}},
      {"20news", {splits, newsgroups}},
      {"silhouettes", {splits, silhouettes}},
      {"cifar10",
       {{"train", "test"},
        cifar10,
        {},
        {.patches = 8, .dequantise = true, .whiten = "pca", .components = 105}}},
      {"bars", generated(make_bars)},
      {"ring", generated(make_ring)},
      {"edges", generated(make_edges)}};
  return sets;
}

std::optional<NamedSource> find_named(const std::string& source) {
  const auto colon = source.find(':');
  const auto found = named_sets().find(source.substr(0, colon));
  if (found == named_sets().end()) return std::nullopt;
  const auto& [name, set] = *found;
  const auto split = colon == std::string::npos ? set.splits.front() : source.substr(colon + 1);
  if (std::ranges::find(set.splits, split) == set.splits.end()) {
    fail("the set '{}' has no split '{}'; choose from {}", name, split, fmt::join(set.splits, ", "));
  }
  return NamedSource{name, split, &set};
}

}  // namespace harmonium::detail
