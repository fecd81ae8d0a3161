#include "compile/indexed_products.hpp"

#include <mutex>
#include <numeric>

#include "backend/buffers.hpp"
#include "backend/frame.hpp"
#include "ir/op.hpp"
#include "kernels/indexed_products.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

using Selected = std::shared_ptr<const Selection>;

/// The entries in the order of their targets.
struct Table {
  std::vector<int32_t> starts;
  std::vector<int32_t> entries;
  std::vector<std::vector<int32_t>> columns;  // Of each factor.
};

/// Its operands are each factor's value, followed by its offset if it has one.
class IndexedProducts : public Op {
 public:
  struct Factor {
    Selected index;
    bool has_offset;
  };

  IndexedProducts(std::vector<Factor> factors, Selected targets, bool has_rows)
      : factors_(std::move(factors)), targets_(std::move(targets)), has_rows_(has_rows) {}

  std::vector<uint64_t> settings() const override {
    std::vector all{setting_of(targets_.get()), static_cast<uint64_t>(has_rows_)};
    for (const auto& [index, has_offset] : factors_)
      all.push_back(setting_of(index.get()) + (has_offset ? 1 : 0));
    return all;
  }
  uint64_t inputs(uint64_t of_operands) const override { return has_rows_ ? of_operands : 0; }
  Effort effort(const Node& node) const override {
    int64_t numbers = node.height * node.width, height = node.height;
    for (const auto* operand : node.operands) {
      numbers += operand->has_rows() ? operand->height * operand->width : 0;
      height = std::max(height, operand->height);
    }
    const auto share = [&](int64_t count) {
      return static_cast<double>(count) / static_cast<double>(node.height);
    };
    return {share(numbers), 1, share(height * targets_->size() * (1 + std::ssize(node.operands))),
            node.operands.size() > 1 ? "indexed sum" : nullptr};
  }

  std::optional<Expr> vjp(Program& program, const Node& node, size_t k, const Expr& adjoint) const override {
    std::vector<IndexedFactor> factors{{adjoint.node, targets_->index()}};
    Index places;
    for (size_t next = 0; const auto& [index, has_offset] : factors_) {
      const auto first = std::exchange(next, next + (has_offset ? 2 : 1));
      if (k >= first && k < next) {
        places = k == first ? index->index() : index_range(0, index->size());
      } else {
        factors.push_back(
            {node.operands[first], index->index(), has_offset ? node.operands[first + 1] : nullptr});
      }
    }
    return adjoint.scale * indexed_products(program, factors, places, *node.operands[k]);
  }

  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    std::call_once(sorted_, [&] { sort_entries(); });
    const auto rows = evaluator.row_count();
    const auto result = buffer_of(c10::multiply_integers(sizes_of(node, rows)), evaluator.options());
    std::vector<Tensor> operands;
    for (const auto* operand : node.operands)
      operands.push_back(evaluator.value(operand).view(sizes_of(*operand, rows)));
    const auto out = result.view(sizes_of(node, rows));
    out.scalar_type() == torch::kFloat ? run<float>(operands, out) : run<double>(operands, out);
    return result.view(shape_of(node, rows));
  }

 private:
  void sort_entries() const {
    auto& [starts, entries, columns] = table_;
    starts.resize(targets_->width() + 1);
    for (const auto target : targets_->index()) ++starts[target + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    entries.resize(targets_->size());
    auto next = starts;
    for (int32_t e = 0; const auto target : targets_->index()) entries[next[target]++] = e++;
    for (const auto& factor : factors_) {
      auto& own = columns.emplace_back();
      for (const auto e : entries) own.push_back(static_cast<int32_t>(factor.index->index()[e]));
    }
  }

  /// The tensors are [rows, height, width]. The vectors run along one of the first two axes, and a loop along
  /// the other.
  template <typename T>
  void run(const std::vector<Tensor>& operands, const Tensor& out) const {
    const auto tile_rows = kernels::rows_in_tile<T>();
    std::array sizes{out.size(0), out.size(1)};
    for (const auto& x : operands) sizes = {std::max(sizes[0], x.size(0)), std::max(sizes[1], x.size(1))};
    const auto tiles = [&](size_t axis) {
      return (sizes.at(axis) + tile_rows - 1) / tile_rows * sizes.at(1 - axis);
    };
    const int64_t along = tiles(1) < tiles(0) ? 1 : 0, across = 1 - along;
    const auto stride = [](const Tensor& x, int64_t axis) { return x.size(axis) == 1 ? 0 : x.stride(axis); };

    std::vector<kernels::IndexedFactor<T>> factors(factors_.size());
    std::vector<Tensor> tile_of(operands.size());
    for (int64_t first = 0; first < sizes.at(along); first += tile_rows) {
      const auto count = std::min(tile_rows, sizes.at(along) - first);
      for (int64_t line = 0; line < sizes.at(across); ++line) {
        const auto start = [&](const Tensor& x) {
          return x.data_ptr<T>() + first * stride(x, along) + line * stride(x, across);
        };
        const auto tile = [&](size_t k) {
          const auto& x = operands[k];
          const auto twin = std::ranges::find_if(operands, [&](const Tensor& y) { return y.is_set_to(x); }) -
                            operands.begin();
          if (std::cmp_less(twin, k) && tile_of[twin].defined()) return tile_of[twin].template data_ptr<T>();
          if (!tile_of[k].defined()) tile_of[k] = buffer_of(x.size(2) * tile_rows, x.options());
          T* const to = tile_of[k].data_ptr<T>();
          if (line > 0 && stride(x, across) == 0) return to;
          in_parallel(x.size(2), x.size(2) * tile_rows / 4, [&](int64_t begin, int64_t end) {
            kernels::fill_tile<T>(start(x), stride(x, along), stride(x, 2), count, begin, end, to);
          });
          return to;
        };
        for (size_t i = 0, k = 0; i < factors.size(); k += factors_[i++].has_offset ? 2 : 1) {
          const auto* columns = table_.columns[i].data();
          if (factors_[i].has_offset) {
            factors[i] = {tile(k), columns, start(operands[k + 1]), table_.entries.data(),
                          stride(operands[k + 1], 2)};
          } else if (i == 0 || stride(operands[k], along) != 0) {
            factors[i] = {tile(k), columns};
          } else {
            factors[i] = {nullptr, nullptr, start(operands[k]), columns, stride(operands[k], 2)};
          }
        }
        std::ranges::sort(factors, {}, [](const auto& x) {
          return x.tile == nullptr ? 2 : x.numbers == nullptr ? 1 : 0;
        });
        const bool adds = (first > 0 && out.size(along) == 1) || (line > 0 && out.size(across) == 1);
        const kernels::IndexedSums<T> sums{factors,    table_.starts.data(), count,
                                           start(out), stride(out, along),   adds};
        in_parallel(out.size(2), (targets_->size() + out.size(2)) * tile_rows / 8,
                    [&](int64_t begin, int64_t end) { kernels::indexed_sums(sums, begin, end); });
      }
    }
  }

  std::vector<Factor> factors_;
  Selected targets_;
  bool has_rows_;
  mutable std::once_flag sorted_;
  mutable Table table_;
};

}  // namespace

Expr indexed_products(Program& program, const std::vector<IndexedFactor>& factors, const Index& targets,
                      const Node& like) {
  const auto& first = factors.front();
  if (factors.size() == 1 && first.offset == nullptr && first.value->height == like.height &&
      like.has_rows() && is_injective(targets))
    return program.scatter(program.gather(first.value, first.index), targets, like.width);
  std::vector<IndexedProducts::Factor> described;
  std::vector<const Node*> operands;
  for (const auto& [value, index, offset] : factors) {
    described.push_back({program.selection(index, value->width), offset != nullptr});
    operands.push_back(value);
    if (offset != nullptr) operands.push_back(offset);
  }
  const auto op =
      std::make_shared<IndexedProducts>(described, program.selection(targets, like.width), like.has_rows());
  return program.make(op, operands, like.width, like.height);
}

}  // namespace harmonium::detail
