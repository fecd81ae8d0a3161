#include "analysis/quadratic_form.hpp"

#include "capture/inspect.hpp"
#include "ir/ops/rules.hpp"

namespace harmonium::detail {
namespace {

Tensor as_batch(const Tensor& matrix) { return matrix.dim() == 3 ? matrix : matrix.unsqueeze(0); }

/// Up to the rounding of `type`, in which a product such as LL′ may have been formed.
bool is_semidefinite(const Tensor& matrices, torch::ScalarType type) {
  const auto symmetric = matrices + matrices.mT();
  const auto slack = symmetric.abs().sum(2).amax(1) * (type == torch::kDouble ? 1e-14 : 1e-6) + 1e-300;
  const auto shifted =
      symmetric + slack.view({-1, 1, 1}) * torch::eye(symmetric.size(1), symmetric.options());
  return !std::get<1>(at::linalg_cholesky_ex(shifted)).any().item<bool>();
}

}  // namespace

QuadraticForms::QuadraticForms(const Provenance& provenance, unsigned trusted,
                               const std::vector<size_t>& twins)
    : provenance_(provenance),
      record_(provenance.record()),
      trusted_(trusted),
      twins_(twins),
      producers_(producers_of(record_)) {}

size_t QuadraticForms::source_of(size_t id) const {
  while (producers_[id] != nullptr && !has(*producers_[id], Trait::rereads) &&
         rule_for(record_, *producers_[id]).form == Form::view)
    id = producers_[id]->inputs.front().front();
  return id;
}

Tensor QuadraticForms::addresses_of(size_t id) const {
  const auto& value = record_.values[id];
  const auto reach = at::detail::computeStorageNbytes(value.shape, value.strides, 1, value.offset);
  return torch::arange(static_cast<int64_t>(reach)).as_strided(value.shape, value.strides, value.offset);
}

std::optional<QuadraticForms::Vectors> QuadraticForms::earlier(Vectors& x) const {
  const auto* operation = producers_[x.source];
  const auto& made = record_.values[x.source];
  if (operation == nullptr || made.overwritten) return std::nullopt;
  const auto operands = operands_of(*operation);
  const auto moves = [&](size_t id) { return provenance_.follows(id, Provenance::visible); };
  if (std::ranges::count_if(operands, moves) != 1) return std::nullopt;
  const auto moving = *std::ranges::find_if(operands, moves);
  const auto other =
      provenance_.contents(operands.front() == moving ? operands.back() : operands.front(), trusted_);
  // Where each address lies in the result, counted in its own order.
  const auto own = addresses_of(x.source).flatten();
  const auto places =
      own.new_zeros({own.max().item<int64_t>() + 1}).put_(own, torch::arange(own.numel())).take(x.addresses);
  const bool scales = has(*operation, Trait::multiplies) && other.defined();
  if (scales || has(*operation, Trait::clones)) {
    if (scales) x.matrix = other.to(torch::kDouble).expand(made.shape).take(places).diag_embed();
    return Vectors{source_of(moving), addresses_of(moving).expand(made.shape).take(places)};
  }
  if (!has(*operation, Trait::matrix_product) || !other.defined()) return std::nullopt;
  // The vectors must be whole rows of the product if its left factor moves, and otherwise whole columns.
  const bool left = operands.front() == moving;
  const auto oriented = [&](const Tensor& matrix) { return left ? as_batch(matrix) : as_batch(matrix).mT(); };
  const auto lines = oriented(torch::arange(own.numel()).view(made.shape));
  if (lines.size(2) != places.size(1)) return std::nullopt;
  const auto starts = lines.select(2, 0).flatten().contiguous();
  const auto which =
      torch::searchsorted(starts, places.select(1, 0).contiguous()).clamp_max(starts.numel() - 1);
  if (!lines.flatten(0, 1).index_select(0, which).equal(places)) return std::nullopt;
  const auto matrices = oriented(other.to(torch::kDouble));
  x.matrix = matrices.size(0) == 1 ? matrices : matrices.index_select(0, which.div(lines.size(1), "floor"));
  return Vectors{source_of(moving), oriented(addresses_of(moving)).flatten(0, 1).index_select(0, which)};
}

std::vector<QuadraticForms::Vectors> QuadraticForms::chain_of(Vectors x) const {
  std::vector chain{std::move(x)};
  while (auto next = earlier(chain.back())) chain.push_back(std::move(*next));
  return chain;
}

bool QuadraticForms::pairs_are_not_negative(const Vectors& a, const Vectors& b) const {
  const auto first = chain_of(a), second = chain_of(b);
  // The product of a chain's matrices, from its vectors at `end` to its first.
  const auto product = [](const std::vector<Vectors>& chain, size_t end) {
    auto total = torch::eye(chain[end].addresses.size(1), torch::kDouble).unsqueeze(0);
    for (size_t i = end; i-- > 0;) total = chain[i].matrix.defined() ? total.matmul(chain[i].matrix) : total;
    return total;
  };
  for (size_t i = 0; i < first.size(); ++i) {
    for (size_t j = 0; j < second.size(); ++j) {
      if (twins_[first[i].source] != twins_[second[j].source] ||
          record_.values[first[i].source].overwritten || !first[i].addresses.equal(second[j].addresses))
        continue;
      return i + j == 0 || is_semidefinite(product(first, i).matmul(product(second, j).mT()),
                                           record_.values.front().tensor.scalar_type());
    }
  }
  return false;
}

bool QuadraticForms::is_not_negative(const Record::Operation& operation) const {
  const auto operands = operands_of(operation);
  const auto moves = [&](size_t id) {
    return provenance_.follows(id, Provenance::visible) && record_.values[id].tensor.is_floating_point();
  };
  if (operands.empty() || !std::ranges::all_of(operands, moves)) return false;
  const auto& shape = record_.values[operation.outputs.front()].shape;
  if (has(operation, Trait::may_be_dot) && (shape.empty() || shape[1] * shape[2] == 1)) {
    const auto vectors = [&](size_t id) {
      return Vectors{source_of(id), addresses_of(id).reshape({c10::multiply_integers(shape), -1})};
    };
    return pairs_are_not_negative(vectors(operands[0]), vectors(operands[1]));
  }
  const auto* product = producers_[operands.front()];
  if (!(has(operation, Trait::total) || has(operation, Trait::mean)) || product == nullptr ||
      !has(*product, Trait::multiplies) || operands_of(*product).size() != 2 ||
      !std::ranges::all_of(operands_of(*product), moves))
    return false;
  const auto axes = axes_of(record_, operation);
  const auto& terms = record_.values[operands.front()];
  if (axes.empty() || terms.overwritten) return false;
  const auto vectors = [&](size_t id) {
    return Vectors{source_of(id), addresses_of(id)
                                      .expand(terms.shape)
                                      .movedim(axes.back(), -1)
                                      .reshape({-1, terms.shape[axes.back()]})};
  };
  return pairs_are_not_negative(vectors(operands_of(*product)[0]), vectors(operands_of(*product)[1]));
}

}  // namespace harmonium::detail
