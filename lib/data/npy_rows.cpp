#include "data/npy_rows.hpp"

#include <c10/util/accumulate.h>

#include <fstream>

#include "files/digest.hpp"
#include "files/npy.hpp"
#include "files/staged_file.hpp"
#include "util/memory.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

namespace fs = std::filesystem;

std::string first_bytes(const Path& path, size_t count) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(count, '\0');
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

/// One file of several.
struct Shard {
  Path path;
  NpyHeader header;
  int64_t first_row;  ///< Among those of all files.

  int64_t rows() const { return header.shape.front(); }
  std::vector<int64_t> row_shape() const {
    return header.shape.size() < 2 ? std::vector<int64_t>{1}
                                   : std::vector(header.shape.begin() + 1, header.shape.end());
  }

  Tensor read(int64_t first, int64_t count) const {
    const auto item = static_cast<int64_t>(c10::elementSize(header.type)),
               columns = c10::multiply_integers(row_shape());
    // In a column-major file, each column's part of the rows lies somewhere else.
    const auto pieces = header.column_major ? columns : 1, stride = item * columns / pieces;
    const auto bytes = std::make_shared<std::string>(pieces * count * stride, '\0');
    std::ifstream file;
    file.rdbuf()->pubsetbuf(nullptr, 0);
    file.open(path, std::ios::binary);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      file.seekg(static_cast<int64_t>(header.length) + (piece * rows() + first) * stride);
      file.read(bytes->data() + piece * count * stride, count * stride);
    }
    if (!file) fail("{} can no longer be read in full; put it back as it was", path.string());
    auto part = header;
    part.shape.front() = count;
    return Dataset(part.array(*bytes, bytes)).values;
  }
};

Shard open_shard(const Path& path, int64_t first_row) {
  return naming_file(path, [&] {
    constexpr size_t longest_header = 1 << 16;
    const Shard shard{path, parse_npy_header(first_bytes(path, longest_header)), first_row};
    const auto& shape = shard.header.shape;
    if (shape.empty() || std::ranges::min(shard.row_shape()) < 1 || shard.rows() < 0)
      fail("the array of shape {} holds no rows of values", shape);
    auto bytes = static_cast<double>(c10::elementSize(shard.header.type));
    for (const auto size : shape) bytes *= static_cast<double>(size);
    if (const auto found = fs::file_size(path) - shard.header.length; bytes > static_cast<double>(found))
      fail("the header promises {:.0f} bytes of values, but only {} follow; the file is cut off or damaged",
           bytes, found);
    return shard;
  });
}

RowStream::Source source_of(const std::vector<Path>& files) {
  const auto shards = std::make_shared<std::vector<Shard>>();
  RowStream::Source source;
  for (const auto& path : files) {
    const auto shard = open_shard(path, source.rows);
    if (shard.rows() == 0) continue;
    const auto type = shard.read(0, 1).scalar_type();
    if (shards->empty()) std::tie(source.shape, source.type) = std::pair(shard.row_shape(), type);
    if (shard.row_shape() != source.shape) {
      fail(
          "the rows of {} have the shape {}, and those of {} have {}; keep only files of the same rows in "
          "the folder",
          path.string(), shard.row_shape(), shards->front().path.string(), source.shape);
    }
    source.type = c10::promoteTypes(source.type, type);
    source.rows += shard.rows();
    shards->push_back(shard);
  }
  if (shards->empty()) fail("{} holds no rows", files.front().string());
  source.read = [shards](int64_t first, const Tensor& into) {
    auto shard = std::prev(std::ranges::upper_bound(*shards, first, {}, &Shard::first_row));
    for (int64_t done = 0; done < into.size(0); ++shard) {
      const auto start = first + done - shard->first_row,
                 count = std::min(into.size(0) - done, shard->rows() - start);
      into.narrow(0, done, count).copy_(shard->read(start, count));
      done += count;
    }
  };
  return source;
}

/// The row with the highest value of sign·x so far, among rows without holes.
struct Extreme {
  double sign;
  double value = -INFINITY;
  int64_t row = 0;

  void look_at(const Tensor& rows, int64_t first) {
    const auto ends = (sign > 0 ? rows.amax(1) : rows.amin(1)).to(torch::kDouble) * sign;
    const auto [highest, place] = ends.nan_to_num(-INFINITY, INFINITY, -INFINITY).max(0);
    if (highest.item<double>() > value)
      std::tie(value, row) = std::pair(highest.item<double>(), first + place.item<int64_t>());
  }
};

}  // namespace

std::vector<Path> npy_files(const Path& source) {
  if (StagedFile::find(source) != nullptr) return {};
  if (!fs::is_directory(source))
    return fs::is_regular_file(source) && first_bytes(source, npy_magic.size()) == npy_magic
               ? std::vector{source}
               : std::vector<Path>();
  std::vector<Path> files;
  for (auto entry = fs::recursive_directory_iterator(source); entry != fs::end(entry); ++entry) {
    const auto extension = lower_case(entry->path().extension().string());
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (extension == ".png") {
      return {};
    } else if (extension == ".npy") {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

Dataset load_npy_rows(const std::vector<Path>& files) {
  const auto source = source_of(files);
  const auto columns = c10::multiply_integers(source.shape);
  require_memory(
      static_cast<double>(source.rows * columns) * static_cast<double>(c10::elementSize(source.type)),
      "the folder", "use part of the data");
  Dataset data(torch::empty({source.rows, columns}, source.type));
  data.shape = source.shape;
  for (int64_t first = 0; const auto& part : data.values.split(RowStream(source).window_rows())) {
    source.read(first, part);
    first += part.size(0);
  }
  return data;
}

Dataset stream_npy_rows(const std::vector<Path>& files, uint64_t seed) {
  const auto source = source_of(files);
  const auto stream = std::make_shared<RowStream>(source);
  std::vector<int64_t> drawn(std::min(stream->window_rows(), source.rows));
  for (int64_t i = 0; i < std::ssize(drawn); ++i)
    drawn[i] = permuted(i, source.rows, derive_seed(seed, Stream::split));
  Dataset sample(torch::empty({std::ssize(drawn), c10::multiply_integers(source.shape)}, source.type));
  std::tie(sample.shape, sample.source_rows, sample.stream) =
      std::tuple(source.shape, torch::tensor(drawn), stream);

  const auto [numbers, places] = sample.source_rows.sort();
  const auto buffer = torch::empty_like(sample.values.slice(0, 0, 1 + sample.rows() / 8));
  std::array extremes{Extreme{1}, Extreme{-1}};
  for (int64_t first = 0; first < source.rows; first += buffer.size(0)) {
    const auto rows = buffer.slice(0, 0, source.rows - first);
    source.read(first, rows);
    stream->checksum = digest(stream->checksum + digest(bytes_of(rows), "SHA256"), "SHA256");
    const auto from = torch::searchsorted(numbers, first).item<int64_t>(),
               to = torch::searchsorted(numbers, first + rows.size(0)).item<int64_t>();
    sample.values.index_copy_(0, places.slice(0, from, to),
                              rows.index_select(0, numbers.slice(0, from, to) - first));
    for (auto& extreme : extremes) extreme.look_at(rows, first);
  }
  // A rare code sets the number of a unit's states, and an infinite value should be refused before training.
  // Such rows join the sample at its end, where they are never held out.
  for (auto place = sample.rows(); const auto& extreme : extremes) {
    Extreme own{extreme.sign};
    own.look_at(sample.values, 0);
    if (extreme.value <= own.value || extreme.value != std::round(extreme.value)) continue;
    source.read(extreme.row, sample.values.narrow(0, --place, 1));
    sample.source_rows[place] = extreme.row;
  }
  return sample;
}

}  // namespace harmonium::detail
