#include "analysis/dependence.hpp"

#include <ATen/ExpandUtils.h>

#include "ir/selection.hpp"

namespace harmonium::detail {
namespace {

using Mark = Dependence::Mark;

Tensor everywhere() { return torch::ones({}, torch::kInt); }

template <typename Key>
void raise_fact(std::map<Key, Tensor>& facts, const Key& key, const Tensor& fact) {
  if (!fact.any().item<bool>()) return;
  auto& place = facts[key];
  place = place.defined() ? torch::maximum(place, fact) : fact.to(torch::kInt);
}

/// Adds `change` of each of the facts of `x` to `result`.
void raise_all(Dependence& result, const Dependence& x, const std::function<Tensor(const Tensor&)>& change) {
  for (const auto& [term, fact] : x.terms) raise_fact(result.terms, term, change(fact));
  for (const auto& [mark, fact] : x.marks) raise_fact(result.marks, mark, change(fact));
}

Term product_of_terms(const Term& a, const Term& b) {
  if (a.constant() || b.constant()) return a.constant() ? b : a;
  constexpr double highest_power = 16;
  const Term term{a.block, a.power + b.power, a.logs + b.logs, false, a.times_sign != b.times_sign};
  if (a.other || b.other || std::abs(term.power) > highest_power || term.logs > 4)
    return {.block = a.block, .other = true};
  return term.power == 0 && term.logs == 0 && !term.times_sign && a.block == b.block ? Term() : term;
}

}  // namespace

Dependence Dependence::constant(c10::IntArrayRef shape, const Tensor& nonzero) {
  Dependence result{c10::DimVector(shape), {}, {}};
  raise_fact(result.terms, {}, nonzero.defined() && !nonzero.all().item<bool>() ? nonzero : everywhere());
  return result;
}

Dependence Dependence::labelled(const Tensor& labels, const Term& term) {
  const auto compact = without_repeats(labels).to(torch::kInt);
  return {c10::DimVector(labels.sizes()),
          {{term, everywhere()}},
          {{Mark::highest, compact + 1}, {Mark::lowest, label_limit - compact}}};
}

bool Dependence::plain() const { return marks.empty() && nonzero().all().item<bool>(); }

Tensor Dependence::several() const {
  if (!depends()) return torch::zeros({}, torch::kBool);
  return marks.at(Mark::highest) - 1 > label_limit - marks.at(Mark::lowest);
}

Tensor Dependence::nonzero() const {
  auto any = torch::zeros({}, torch::kInt);
  for (const auto& [term, fact] : terms) any = torch::maximum(any, fact);
  return any;
}

Dependence Dependence::mapped(const std::function<Tensor(const Tensor&)>& change) const {
  Dependence result{c10::DimVector(change(everywhere().expand(shape)).sizes()), {}, {}};
  raise_all(result, *this, [&](const Tensor& fact) { return without_repeats(change(fact.expand(shape))); });
  return result;
}

Dependence Dependence::summed(c10::IntArrayRef axes) const {
  if (axes.empty()) return *this;
  Dependence result{shape, {}, {}};
  for (const auto axis : axes) result.shape[axis < 0 ? axis + shape.size() : axis] = 1;
  if (c10::multiply_integers(shape) == 0) return result;
  raise_all(result, *this,
            [&](const Tensor& fact) { return without_repeats(fact.expand(shape)).amax(axes, true); });
  return result;
}

Dependence Dependence::masked(const Tensor& mask) const {
  Dependence result{at::infer_size_dimvector(shape, mask.sizes()), {}, {}};
  raise_all(result, *this, [&](const Tensor& fact) { return fact * mask; });
  return result;
}

Dependence operator+(const Dependence& a, const Dependence& b) {
  auto result = a;
  result.shape = at::infer_size_dimvector(a.shape, b.shape);
  raise_all(result, b, std::identity());
  return result;
}

Dependence operator*(const Dependence& a, const Dependence& b) {
  auto result = Dependence{a.shape, {}, a.marks} + Dependence{b.shape, {}, b.marks};
  for (const auto* factor : {&a, &b}) {
    if (const auto mask = factor->nonzero(); !mask.all().item<bool>()) result = result.masked(mask);
  }
  for (const auto& [left, here] : a.terms) {
    for (const auto& [right, there] : b.terms)
      raise_fact(result.terms, product_of_terms(left, right), here * there);
  }
  return result;
}

Dependence bent(const Dependence& x, const std::function<std::vector<Term>(const Term&)>& image) {
  Dependence result{x.shape, {}, x.marks};
  auto count = torch::zeros({}, torch::kInt);
  for (const auto& [term, fact] : x.terms) count = count + fact;
  auto mapped_whole = torch::zeros({}, torch::kBool);
  for (const auto& [term, fact] : x.terms) {
    if (term.constant()) continue;
    const auto images = image && !term.other ? image(term) : std::vector<Term>();
    const auto alone =
        images.empty() ? torch::zeros({}, torch::kBool) : (fact == 1) & (count == 1) & ~x.several();
    for (const auto& next : images) raise_fact(result.terms, next, alone);
    raise_fact(result.terms, {.block = term.block, .other = true}, fact * ~alone);
    mapped_whole = mapped_whole | alone;
  }
  raise_fact(result.terms, {}, ~mapped_whole);
  return result;
}

Dependence picked(const std::vector<Dependence>& parts, const Tensor& sources) {
  auto result = Dependence::constant(sources.sizes(), sources == 1);
  int64_t first = 2;
  for (const auto& part : parts) {
    const auto count = c10::multiply_integers(part.shape);
    if (count == 0) continue;
    const auto inside = (sources >= first) & (sources < first + count);
    const bool all = inside.all().item<bool>();
    const auto positions = (sources - first).clamp(0, count - 1);
    raise_all(result, part, [&](const Tensor& fact) {
      const auto values = fact.numel() == 1 ? fact.reshape({}) : fact.expand(part.shape).take(positions);
      return all ? values : values * inside;
    });
    first += count;
  }
  return result;
}

Dependence gathered_into(const Dependence& x, const Tensor& targets, c10::IntArrayRef shape) {
  Dependence result{c10::DimVector(shape), {}, {}};
  raise_all(result, x, [&](const Tensor& fact) {
    return torch::zeros({c10::multiply_integers(shape)}, torch::kInt)
        .scatter_reduce(0, targets.flatten(), fact.expand(targets.sizes()).flatten(), "amax")
        .view(shape);
  });
  return result;
}

}  // namespace harmonium::detail
