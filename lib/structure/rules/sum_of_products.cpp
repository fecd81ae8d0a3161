#include "structure/rules/sum_of_products.hpp"

#include <ATen/ExpandUtils.h>
#include <torch/csrc/autograd/custom_function.h>

#include <numeric>

#include "kernels/row_products.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

using SummedProducts = std::vector<SummedProduct>;

/// A factor with one row gets a gradient from each such block, so that no result depends on the threads.
constexpr int64_t rows_in_a_block = 10;

Tensor product_of(const std::vector<Tensor>& factors) {
  return std::accumulate(factors.begin() + 1, factors.end(), factors.front(), std::multiplies());
}

/// A term as the kernel reads it, and where its result goes.
template <typename T>
class ProductTask {
 public:
  ProductTask(const SummedProduct& term, const Tensor& out, bool by_blocks)
      : width_(out.dim() == 2 ? out.size(1) : 1),
        scale_(static_cast<T>(term.scale)),
        out_{out.data_ptr<T>(), by_blocks ? 0 : width_, width_ > 1},
        block_stride_(by_blocks ? width_ : 0) {
    for (const auto& x : term.factors) {
      factors_.push_back({x.const_data_ptr<T>(), x.size(0) > 1 ? x.stride(0) : 0, has_columns(x)});
      width_ = std::max(width_, x.size(1));
    }
  }

  int64_t width() const { return width_; }
  void run(int64_t block, int64_t rows, bool add) const {
    const auto first = block * rows_in_a_block;
    kernels::multiply_rows<T>({width_, scale_, factors_}, first, std::min(rows, first + rows_in_a_block),
                              {out_.data + block * block_stride_, out_.row_stride, out_.wide}, add);
  }

 private:
  int64_t width_;
  T scale_;
  std::vector<kernels::Broadcast<const T>> factors_;
  kernels::Broadcast<T> out_;
  int64_t block_stride_;
};

int64_t blocks_of(int64_t rows) { return (rows + rows_in_a_block - 1) / rows_in_a_block; }

/// Writes each term to its own result; those that have the same one add up. A result may have a row a block.
template <typename T>
void fill_products(const SummedProducts& terms, const std::vector<Tensor>& results, int64_t rows) {
  std::vector<ProductTask<T>> tasks;
  int64_t work = 0;
  for (size_t i = 0; i < terms.size(); ++i)
    work += rows * tasks.emplace_back(terms[i], results[i], results[i].size(0) < rows).width();
  in_parallel(blocks_of(rows), work, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      for (size_t i = 0; i < tasks.size(); ++i)
        tasks[i].run(block, rows, i > 0 && results[i].is_same(results[i - 1]));
    }
  });
}

void write_products(const SummedProducts& terms, const std::vector<Tensor>& results, int64_t rows) {
  if (terms.empty()) return;
  (results.front().scalar_type() == torch::kFloat ? fill_products<float>
                                                  : fill_products<double>)(terms, results, rows);
}

struct SumOfProducts : torch::autograd::Function<SumOfProducts> {
  /// `factors` lists those of all the terms.
  static Tensor forward(torch::autograd::AutogradContext* context, at::TensorList factors,
                        const SummedProducts* terms, int64_t rows) {
    std::vector<double> scales;
    std::vector<int64_t> counts;
    for (const auto& term : *terms) {
      scales.push_back(term.scale);
      counts.push_back(std::ssize(term.factors));
    }
    context->save_for_backward(factors.vec());
    context->saved_data["scales"] = scales;
    context->saved_data["counts"] = counts;
    auto sums = torch::empty({rows}, factors.front().options());
    write_products(*terms, std::vector(terms->size(), sums), rows);
    return sums;
  }

  // A factor's gradient is its term with the upstream gradient in its place. Autograd sums that over the
  // axes that the factor lacks.
  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    const auto saved = context->get_saved_variables();
    const auto scales = context->saved_data["scales"].toDoubleVector();
    const auto counts = context->saved_data["counts"].toIntVector();
    const auto by_sums = upstream.front().unsqueeze(1);
    const auto rows = by_sums.size(0);
    const bool again = torch::GradMode::is_enabled() || by_sums._is_zerotensor();
    std::vector<Tensor> gradients(saved.size() + 2), results;
    SummedProducts terms;
    for (int64_t t = 0, first = 0; t < std::ssize(counts); first += counts[t++]) {
      const std::vector factors(saved.begin() + first, saved.begin() + first + counts[t]);
      for (int64_t i = 0; i < counts[t]; ++i) {
        const auto& x = factors[i];
        const auto same = [&](const Tensor& other) { return other.is_same(x); };
        if (!context->needs_input_grad(first + i) || std::any_of(factors.begin(), factors.begin() + i, same))
          continue;
        SummedProduct term{scales[t] * static_cast<double>(std::ranges::count_if(factors, same)), factors};
        term.factors[i] = by_sums;
        if (again) {
          const auto product = term.scale * product_of(term.factors);
          gradients[first + i] = product.expand({rows, std::max(product.size(1), x.size(1))});
          continue;
        }
        gradients[first + i] = torch::empty({x.size(0) > 1 ? rows : blocks_of(rows), x.size(1)}, x.options());
        results.push_back(gradients[first + i]);
        terms.push_back(term);
      }
    }
    write_products(terms, results, rows);
    return gradients;
  }
};

}  // namespace

Tensor sum_of_products(const SummedProducts& terms, int64_t rows, const torch::TensorOptions& options) {
  auto dense = terms;
  std::vector<Tensor> factors;
  bool suits_kernel = options.device().is_cpu() && kernels_allowed() && rows > 0;
  for (auto& term : dense) {
    suits_kernel = suits_kernel && std::cmp_less_equal(std::ranges::count_if(term.factors, has_columns),
                                                       kernels::most_wide_factors);
    // The kernel trusts the shapes, and a covariance may come from a user's family.
    c10::DimVector shape{rows, 1};
    for (auto& x : term.factors) {
      shape = at::infer_size_dimvector(shape, x.sizes());
      suits_kernel = suits_kernel && x.dtype() == options.dtype() && !x._is_zerotensor();
      if (suits_kernel && has_columns(x) && x.stride(1) != 1) x = x.contiguous();
      factors.push_back(x);
    }
  }
  if (suits_kernel && !factors.empty())
    return SumOfProducts::apply(at::TensorList(factors), &std::as_const(dense), rows);
  auto total = torch::zeros({rows}, options);
  for (const auto& [scale, parts] : terms)
    total = parts.empty() ? total + scale : total.add(product_of(parts).sum(1), scale);
  return total;
}

}  // namespace harmonium::detail
