#include "structure/chain_gram.hpp"

#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

/// [rows, visible, width]
Tensor jacobian(c10::ArrayRef<Tensor> chain) {
  auto product = chain[0].unsqueeze(2) * chain[1];
  for (size_t i = 2; i < chain.size(); i += 2)
    product = (product * chain[i].unsqueeze(1)).matmul(chain[i + 1]);
  return product;
}

}  // namespace

Tensor chain_gram(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  const bool square = std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) { return x.is_same(y); });
  auto inputs = a;
  if (!square) inputs.insert(inputs.end(), b.begin(), b.end());
  const auto gram = [square, count = a.size()](const std::vector<Tensor>& part) {
    const c10::ArrayRef<Tensor> all(part);
    const auto first = jacobian(all.slice(0, count));
    return (square ? first.square() : first * jacobian(all.slice(count))).sum(1);
  };

  int64_t rows = 1;
  int64_t widest = 1;
  for (size_t i = 0; i < inputs.size(); i += 2) {
    rows = std::max(rows, inputs[i].size(0));
    widest = std::max(widest, inputs[i + 1].size(1));
  }
  constexpr int64_t numbers_per_chunk = 1 << 19;
  const auto chunk = std::max<int64_t>(1, numbers_per_chunk / (a.front().size(1) * widest));
  std::map<size_t, std::vector<Tensor>> pieces;
  for (size_t i = 0; i < inputs.size(); i += 2) {
    if (inputs[i].size(0) == rows) pieces[i] = inputs[i].split(chunk);
  }
  std::vector<Tensor> results;
  for (int64_t first = 0; first < rows; first += chunk) {
    for (const auto& [i, parts] : pieces) inputs[i] = parts[results.size()];
    results.push_back(recomputed(gram, inputs));
  }
  return torch::cat(results);
}

}  // namespace harmonium::detail
