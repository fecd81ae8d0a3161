#include <mutex>

#include "applications/proteins/alignment.hpp"
#include "kernels/neighbours.hpp"
#include "util/fail.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {

Tensor neighbour_weights(const Tensor& codes, double identity) {
  const auto rows = codes.size(0), sites = codes.size(1);
  constexpr int64_t most_rows = 2'000'000, block = 32;
  if (rows > most_rows)
    fail("weighing compares all pairs, and is for up to {} sequences; filter them, or give --identity 0",
         most_rows);
  const auto width =
      (sites + kernels::neighbour_padding - 1) / kernels::neighbour_padding * kernels::neighbour_padding;
  const auto padded = torch::constant_pad_nd(codes.to(torch::kByte), {0, width - sites}).contiguous();
  const auto least_agreements = static_cast<int64_t>(std::ceil(identity * static_cast<double>(sites) - 1e-9));
  auto counts = torch::ones({rows}, torch::kInt);
  std::mutex adding;
  const int64_t blocks = (rows + block - 1) / block;
  // Tasks take blocks from alternate ends, to even the load.
  in_parallel(blocks, rows * rows, [&](int64_t begin, int64_t end) {
    std::vector<int32_t> own(rows);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = block * (task % 2 == 0 ? task / 2 : blocks - 1 - task / 2);
      kernels::count_neighbours(padded.const_data_ptr<uint8_t>(), width, sites - least_agreements, first,
                                std::min(rows, first + block), own.data());
    }
    const std::scoped_lock lock(adding);
    std::transform(own.begin(), own.end(), counts.data_ptr<int32_t>(), counts.data_ptr<int32_t>(),
                   std::plus());
  });
  return counts.to(torch::kDouble).reciprocal();
}

}  // namespace harmonium::detail
