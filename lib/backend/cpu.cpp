#include <c10/util/SmallVector.h>

#include "backend/backend.hpp"
#include "kernels/product.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

/// Threads take blocks of the rows or of the height. A sum along that axis has a part for each block, so it
/// is the axis whose sums are smaller. The blocks follow from the shapes alone, so no result depends on the
/// number of threads.
template <typename T>
void run_fused(const Step& step, Frame& frame) {
  const auto sizes = sizes_of(*step.domain, frame.rows);
  c10::SmallVector<kernels::Strided<T>, 16> arrays;
  std::array<c10::SmallVector<std::pair<size_t, int64_t>, 4>, 2>
      sums;  // Along each axis, with place and size.
  std::array<int64_t, 2> summed{};
  for (const auto* input : step.inputs) arrays.push_back({frame[input].data<T>(), frame[input].strides});
  for (const auto* result : step.results) {
    const auto& value = frame.allocate(result);
    arrays.push_back({value.data<T>(), value.strides});
    if (result->op->role(*result) != OpRole::sum) continue;
    std::fill_n(arrays.back().data, value.memory.numel(), T{0});
    for (const size_t axis : {0, 1}) {
      if (value.strides[axis] == 0)
        summed[axis] += sums[axis].emplace_back(arrays.size() - 1, value.memory.numel()).second;
    }
  }
  const size_t axis = sizes[0] == 1 || (sizes[1] > 1 && summed[1] < summed[0]) ? 1 : 0;
  const auto& shared = sums[axis];
  const auto part_size = summed[axis], work = c10::multiply_integers(sizes);
  const auto affordable = std::clamp<int64_t>(work / (8 * part_size + 1), 2, 16);
  const auto blocks = std::clamp<int64_t>(2 * work / threshold(Threshold::least_parallel_work), 1,
                                          std::min(sizes[axis], affordable));
  const auto run = [&](std::span<const kernels::Strided<T>> own, int64_t begin, int64_t end) {
    kernels::run_region<T>(
        {sizes, step.instructions, own, static_cast<int32_t>(step.inputs.size()), step.registers}, begin,
        end);
  };
  if (blocks == 1) return run({arrays.data(), arrays.size()}, 0, sizes[0] * sizes[1]);

  std::vector<T> parts((blocks - 1) * part_size);
  at::parallel_for(0, blocks, 1, [&](int64_t begin, int64_t end) {
    std::vector own(arrays.begin(), arrays.end());
    for (int64_t block = begin; block < end; ++block) {
      for (int64_t at = (block - 1) * part_size; const auto& [place, size] : shared) {
        if (block > 0) own[place].data = parts.data() + std::exchange(at, at + size);
      }
      const auto first = sizes[axis] * block / blocks, last = sizes[axis] * (block + 1) / blocks;
      if (axis == 0) run(own, first * sizes[1], last * sizes[1]);
      for (int64_t row = 0; axis == 1 && row < sizes[0]; ++row)
        run(own, row * sizes[1] + first, row * sizes[1] + last);
    }
  });
  for (auto part = parts.begin(); part != parts.end();) {
    for (const auto& [place, size] : shared) {
      std::transform(part, part + size, arrays[place].data, arrays[place].data, std::plus());
      part += size;
    }
  }
}

/// A value as a matrix whose rows are its runs of `columns` columns.
template <typename T>
struct Matrix {
  Matrix(Frame& frame, const Node* node, int64_t columns) : value(frame[node]) {
    const auto sizes = sizes_of(*node, frame.rows);
    rows = c10::multiply_integers(sizes) / columns;
    if (columns == node->width && (sizes[0] == 1 || sizes[1] == 1)) {
      row_stride = value.strides[sizes[1] == 1 ? 0 : 1];
      column_stride = value.strides[2];
      return;
    }
    if (!value.is_dense(sizes)) value = {frame.tensor(node).clone(at::MemoryFormat::Contiguous)};
    row_stride = columns;
  }

  Value value;
  int64_t rows = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// Returns whether it has computed the product. If not, the one for discrete units is quicker.
template <typename T>
bool run_product(const Node* node, bool outer, Frame& frame) {
  const auto *x = node->operands[0], *y = node->operands[1];
  const auto columns = outer ? node->width : y->width, features = outer ? node->height : y->height;
  const auto work = c10::multiply_integers(sizes_of(*x, frame.rows)) * columns;
  const bool by_bits = x->op->low_state() &&
                       std::min({frame.rows, features, columns}) >= threshold(Threshold::least_table_side);
  if (by_bits) return false;
  const Matrix<T> a(frame, x, features), b(frame, y, columns);
  kernels::Product<T> product{a.rows,
                              features,
                              columns,
                              a.value.template data<T>(),
                              a.row_stride,
                              a.column_stride,
                              b.value.template data<T>(),
                              b.row_stride,
                              b.column_stride,
                              frame.allocate(node).data<T>()};
  if (outer) {
    std::swap(product.rows, product.inner);
    std::swap(product.a_row, product.a_column);
  }
  in_parallel(kernels::product_tasks(product), work / 32,
              [&](int64_t begin, int64_t end) { kernels::multiply(product, begin, end); });
  return true;
}

/// out[j] = x[picks[j]], or 0 where that is −1. `runs` are its `starts_of_runs`, unless they are short.
template <typename T>
void run_picks(const Node* node, const Index& runs, Frame& frame) {
  const auto& picks = *picks_of(*node);
  const auto sizes = sizes_of(*node, frame.rows);
  const auto& x = frame[node->operands[0]];
  T* const out = frame.allocate(node).data<T>();
  const auto step = x.strides[2];
  in_parallel(sizes[0] * sizes[1], c10::multiply_integers(sizes), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const T* from = x.data<T>() + line / sizes[1] * x.strides[0] + line % sizes[1] * x.strides[1];
      T* to = out + line * node->width;
      const auto entry = [&](int64_t j) { return picks[j] < 0 ? T{0} : from[picks[j] * step]; };
      if (runs.empty() || step != 1) {
        for (int64_t j = 0; j < node->width; ++j) to[j] = entry(j);
        continue;
      }
      for (size_t run = 1; run < runs.size(); ++run) {
        const auto first = runs[run - 1], count = runs[run] - first;
        if (picks[first] == picks[first + count - 1]) {
          std::fill_n(to + first, count, entry(first));
        } else {
          std::copy_n(from + picks[first], count, to + first);
        }
      }
    }
  });
}

class CpuBackend : public Backend {
 public:
  Kernel compile(const Step& step) const override {
    if (step.role == OpRole::pointwise)
      return [step](Frame& frame) { (is_single(frame) ? run_fused<float> : run_fused<double>)(step, frame); };
    if (const auto* picks = picks_of(*step.results.front()); picks != nullptr && step.role == OpRole::call) {
      constexpr size_t shortest_run = 6;
      auto runs = starts_of_runs(*picks);
      if (picks->size() < shortest_run * runs.size()) runs.clear();
      return [node = step.results.front(), runs](Frame& frame) {
        (is_single(frame) ? run_picks<float> : run_picks<double>)(node, runs, frame);
      };
    }
    auto plain = Backend::compile(step);
    if (step.role != OpRole::product && step.role != OpRole::outer) return plain;
    return [plain, node = step.results.front(), outer = step.role == OpRole::outer](Frame& frame) {
      if (!(is_single(frame) ? run_product<float> : run_product<double>)(node, outer, frame)) plain(frame);
    };
  }
  bool fuses() const override { return true; }

 private:
  static bool is_single(const Frame& frame) { return frame.options.dtype() == torch::kFloat; }
};

}  // namespace

const Backend& cpu_backend() {
  static const CpuBackend backend;
  return backend;
}

}  // namespace harmonium::detail
