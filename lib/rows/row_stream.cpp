#include "rows/row_stream.hpp"

#include <c10/util/accumulate.h>

#include <bit>
#include <ranges>

namespace harmonium::detail {
namespace {

/// Each bit of the result depends on all those of the arguments.
uint64_t scrambled(uint64_t seed, uint64_t x) {
  constexpr uint64_t odd = 0x9E3779B97F4A7C15U;
  for (int round = 0; round < 3; ++round) {
    x = (x + seed + 1) * odd;
    x ^= x >> 29U;
  }
  return x;
}

/// Rows are counted as floats at least, which most preprocessing makes of them.
int64_t rows_in_window(const RowStream::Source& source) {
  constexpr int64_t bytes = 32 << 20, least = 200, most = 1 << 18;
  const auto item = std::max<int64_t>(4, static_cast<int64_t>(c10::elementSize(source.type)));
  return std::clamp(bytes / (item * c10::multiply_integers(source.shape)), least, most);
}

}  // namespace

/// A Feistel network permutes the numbers of twice `half` bits. Applying it until the result is below `size`
/// permutes those.
int64_t permuted(int64_t index, int64_t size, uint64_t seed) {
  const unsigned half = (std::bit_width(static_cast<uint64_t>(size)) + 1U) / 2U;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  for (auto x = static_cast<uint64_t>(index);;) {
    for (uint64_t round = 0; round < 6; ++round)
      x = (x & mask) << half | ((x >> half) ^ (scrambled(scrambled(seed, round), x & mask) & mask));
    if (std::cmp_less(x, size)) return static_cast<int64_t>(x);
  }
}

RowStream::RowStream(Source source) : source_(std::move(source)), window_rows_(rows_in_window(source_)) {}

Dataset RowStream::read(uint64_t seed, int64_t first, int64_t count) const {
  constexpr int64_t blocks_in_window = 256;
  const auto total = rows(), block = std::max<int64_t>(1, std::min(window_rows_, total) / blocks_in_window),
             blocks = total / block;
  // The blocks' borders move with the seed, so no two rows are always read together.
  const auto shift = static_cast<int64_t>(scrambled(seed, 0) % total);
  Dataset window;
  window.shape = source_.shape;
  window.values = torch::empty({count, c10::multiply_integers(source_.shape)}, source_.type);
  window.source_rows = torch::empty({count}, torch::kLong);
  for (int64_t done = 0; done < count;) {
    const auto place = first + done, number = place / block;
    const auto kept =
        ((number < blocks ? permuted(number, blocks, seed) : number) * block + place % block + shift) % total;
    // The j-th row that is left out has left_out[j] − j kept rows before it.
    const auto skipped = *std::ranges::partition_point(
        std::views::iota(int64_t{0}, std::ssize(left_out_) + 1),
        [&](int64_t j) { return j < std::ssize(left_out_) && left_out_[j] - j <= kept; });
    const auto row = kept + skipped,
               end = skipped < std::ssize(left_out_) ? left_out_[skipped] : source_.rows;
    const auto length = std::min({count - done, block - place % block, end - row});
    source_.read(row, window.values.narrow(0, done, length));
    window.source_rows.narrow(0, done, length).copy_(torch::arange(row, row + length));
    done += length;
  }
  for (const auto& map : maps_) window = map(window, scrambled(seed, first));
  return window;
}

std::shared_ptr<RowStream> RowStream::without(const Tensor& source_rows) const {
  auto rest = std::make_shared<RowStream>(*this);
  const auto numbers = source_rows.contiguous();
  std::copy_n(numbers.const_data_ptr<int64_t>(), numbers.numel(), std::back_inserter(rest->left_out_));
  std::ranges::sort(rest->left_out_);
  return rest;
}

std::shared_ptr<RowStream> RowStream::mapped(Map map) const {
  auto result = std::make_shared<RowStream>(*this);
  result->maps_.push_back(std::move(map));
  return result;
}

void for_each_window(const Dataset& data, const std::function<void(const Dataset&)>& visit) {
  if (!data.stream) return visit(data);
  const auto rows = data.stream->rows(), step = data.stream->window_rows();
  for (int64_t first = 0; first < rows; first += step)
    visit(data.stream->read(0, first, std::min(step, rows - first)));
}

}  // namespace harmonium::detail
