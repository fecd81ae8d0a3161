#include "analysis/tracer.hpp"

#include "analysis/rearranged.hpp"
#include "capture/rearrange.hpp"
#include "ir/selection.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

/// Past this many entries a constant's zeros are not followed, and a product is taken as if it were dense.
constexpr int64_t most_traced_entries = 1 << 23;

}  // namespace

std::optional<Tracer::Fault> Tracer::fault_in(const Dependence& x) const {
  if (!x.marks.contains(Mark::fault)) return std::nullopt;
  return faults_.at(x.marks.at(Mark::fault).max().item<int32_t>() - 1);
}

Dependence Tracer::lost(size_t output) {
  auto all = Dependence::constant({});
  for (const auto id : operands_of(*operation_)) {
    const auto x = read(id);
    all =
        all +
        x.mapped([](const Tensor& fact) { return fact.flatten(); }).summed(0).mapped([](const Tensor& fact) {
          return fact.squeeze(0);
        });
  }
  return nonlinear(all + Dependence::constant(record_.values[output].shape));
}

void Tracer::note_joined(const Dependence& x, const Tensor& where) const {
  const auto pairs =
      (Dependence::label_limit - x.marks.at(Mark::lowest)).to(torch::kLong) * Dependence::label_limit +
      (x.marks.at(Mark::highest) - 1);
  for (const auto pair : index_from(std::get<0>(at::_unique(pairs.masked_select(where)))))
    joined->emplace(pair / Dependence::label_limit, pair % Dependence::label_limit);
}

Dependence Tracer::blamed(Dependence x, Tensor where) {
  if (joined != nullptr && x.depends()) note_joined(x, where);
  if (x.marks.contains(Mark::fault)) where = where & (x.marks.at(Mark::fault) == 0);
  if (!where.any().item<bool>()) return x;
  const auto first = where.expand(x.shape).flatten().to(torch::kByte).argmax();
  const auto at_first = [&](Mark mark) {
    return x.marks.at(mark).expand(x.shape).take(first).item<int32_t>();
  };
  faults_.push_back(
      {operation_->name, Dependence::label_limit - at_first(Mark::lowest), at_first(Mark::highest) - 1});
  return x + Dependence{x.shape, {}, {{Mark::fault, where.to(torch::kInt) * std::ssize(faults_)}}};
}

Dependence Tracer::finished(Dependence fact, size_t output) {
  fact.shape = record_.values[output].shape;
  for (const auto& [term, where] : fact.terms) origins.emplace(term, operation_->name);
  return fact;
}

std::optional<Dependence> Tracer::settled(size_t id) {
  if (inputs_.contains(id)) return inputs_.at(id);
  const auto& value = record_.values[id];
  const bool small = c10::multiply_integers(value.shape) <= most_traced_entries;
  if (const auto contents = small ? provenance_.contents(id, trusted_) : Tensor(); contents.defined())
    return Dependence::constant(value.shape, without_repeats(contents) != 0);
  if (value.origin != Record::Origin::computed) return Dependence::constant(value.shape);
  const auto operands = operands_of(*operation_);
  const bool followed =
      std::ranges::any_of(operands, [&](size_t operand) { return read(operand).depends(); });
  const bool makes_zeros =
      rule_->form == Form::move || rule_->form == Form::accumulate || rule_->form == Form::fresh ||
      std::ranges::any_of(operands, [&](size_t operand) { return !read(operand).plain(); });
  if (followed || (small && makes_zeros)) return std::nullopt;
  return Dependence::constant(value.shape);
}

Dependence Tracer::number(double value) {
  return Dependence::constant({}, torch::full({}, value != 0, torch::kBool));
}

Dependence Tracer::multiply(const Dependence& a, const Dependence& b) {
  auto product = a * b;
  if (!a.depends() || !b.depends()) return product;
  const auto both = (a.marks.at(Mark::highest) > 0) & (b.marks.at(Mark::highest) > 0);
  return blamed(product, both & product.several());
}

Dependence Tracer::nonlinear(const Dependence& x,
                             const std::function<std::vector<Term>(const Term&)>& image) {
  auto result = blamed(bent(x, image), x.several());
  for (const auto& [term, where] : result.terms) origins.emplace(term, operation_->name);
  return result;
}

bool Tracer::is_positive_power(const Term& term) const {
  return term.logs == 0 && term.block < std::ssize(layer_) && is_positive(layer_[term.block].units);
}

Dependence Tracer::power(const Dependence& x, double exponent) {
  const bool whole = exponent == std::round(exponent);
  if (whole && exponent >= 0 && exponent <= 8) {
    auto product = number(1);
    for (int i = 0; i < exponent; ++i) product = multiply(product, x);
    return product;
  }
  return nonlinear(x, [&](const Term& term) {
    if (!is_positive_power(term) && (!whole || term.logs != 0 || term.times_sign)) return std::vector<Term>();
    return std::vector<Term>{{term.block, term.power * exponent}};
  });
}

Dependence Tracer::logarithm(const Dependence& x) {
  return nonlinear(x, [&](const Term& term) {
    return is_positive_power(term) ? std::vector<Term>{{}, {term.block, 0, 1}} : std::vector<Term>();
  });
}

std::optional<Dependence> Tracer::kink_at_zero() {
  const bool step = is(Trait::compares);
  if (!(step || is(Trait::absolute) || is(Trait::rectifies) || is(Trait::leaks) || is(Trait::clamps)))
    return std::nullopt;
  for (size_t i = 1; !is(Trait::leaks) && i < operation_->arguments.size(); ++i) {
    const bool absent = operation_->inputs[i].empty() && operation_->arguments[i].isNone();
    if (!absent && !argument(i).terms.empty()) return std::nullopt;
  }
  return nonlinear(argument(0), [&](const Term& term) -> std::vector<Term> {
    if (is_positive_power(term) && !step) return {term};
    const bool real = term.block < std::ssize(layer_) && is_real(layer_[term.block].units);
    if (!real || term != Term{term.block, 1}) return {};
    const Term magnitude{.block = term.block, .power = 1, .times_sign = true};
    if (step) return {{}, {.block = term.block, .times_sign = true}};
    return is(Trait::absolute) ? std::vector{magnitude} : std::vector{term, magnitude};
  });
}

Dependence Tracer::function(size_t output) {
  if (is(Trait::logarithm)) return logarithm(argument(0));
  if (is(Trait::times_logarithm)) return multiply(argument(0), logarithm(argument(1)));
  if (const auto kink = kink_at_zero()) return *kink;
  if (is(Trait::one_hot))
    return nonlinear(argument(0).mapped([](const Tensor& x) { return x.unsqueeze(-1); }));
  if (is(Trait::searches))
    return read(operation_->inputs[1].front()).depends() ? lost(output) : nonlinear(argument(0));
  auto all = number(0);
  for (const auto id : operands_of(*operation_)) all = all + read(id);
  // A loss may reduce what it has computed elementwise.
  return c10::IntArrayRef(all.shape) == record_.values[output].shape ? nonlinear(all) : lost(output);
}

Dependence Tracer::chosen(size_t id, const Dependence& yes, const Dependence& no) {
  if (const auto mask = provenance_.contents(id, trusted_); mask.defined())
    return yes.masked(mask != 0) + no.masked(mask == 0);
  // Any function of one unit's sign is again a constant plus a multiple of it.
  const auto mask = read(id);
  const bool by_sign =
      mask.depends() && !mask.several().any().item<bool>() &&
      std::ranges::all_of(mask.terms, [](const auto& entry) {
        return entry.first.constant() || entry.first == Term{.block = entry.first.block, .times_sign = true};
      });
  return multiply(by_sign ? mask + number(1) : nonlinear(mask), yes + no);
}

Dependence Tracer::along_axes(size_t output) {
  const auto operands = operands_of(*operation_);
  const auto axes = axes_of(record_, *operation_);
  const auto rank = record_.values[operands.front()].shape.size();
  auto all = number(0);
  for (const auto id : operands) {
    const auto x = read(id);
    if (x.depends() && x.shape.size() != rank) return lost(output);
    all = all + (x.shape.size() == rank ? x.summed(axes) : number(1));
  }
  // Drops the summed axes that the output lacks; col2im's two become three.
  const auto& shape = record_.values[output].shape;
  if (shape.size() + axes.size() == rank) {
    all = all.mapped([&](const Tensor& x) { return x.squeeze(axes); });
  } else if (shape.size() != rank) {
    auto kept = all.shape;
    kept.resize(shape.size(), 1);
    if (c10::multiply_integers(kept) != c10::multiply_integers(all.shape)) return lost(output);
    all = all.mapped([&](const Tensor& x) { return x.reshape(kept); });
  }
  if (!at::is_expandable_to(all.shape, shape)) return lost(output);
  return rule_->form == Form::sum ? all : nonlinear(all);
}

Dependence Tracer::contract(size_t first) {
  const auto with_axis = [](const Dependence& x, int64_t axis) {
    return x.mapped([axis](const Tensor& fact) { return fact.unsqueeze(axis); });
  };
  auto a = argument(first), b = argument(first + 1);
  if (is(Trait::outer_product)) return multiply(with_axis(a, 1), b);
  // Both become [..., rows, inner, columns].
  const bool vector = b.shape.size() == 1;
  if (!vector) {
    a = with_axis(a, -1);
    b = with_axis(b, -3);
  }
  const int64_t inner = vector ? -1 : -2;
  const bool dense = a.plain() || b.plain() ||
                     c10::multiply_integers(at::infer_size_dimvector(a.shape, b.shape)) > most_traced_entries;
  const auto total = dense ? multiply(a.summed(inner), b.summed(inner)) : multiply(a, b).summed(inner);
  return total.mapped([&](const Tensor& fact) { return fact.squeeze(inner); });
}

Dependence Tracer::convolved(size_t output) {
  const auto groups = operation_->named("groups").toInt();
  const auto& shape = record_.values[output].shape;
  const auto viewed = [](const Dependence& x, c10::DimVector as) {
    return x.mapped([&](const Tensor& fact) { return fact.reshape(as); });
  };
  const auto pictures = viewed(argument(0), {shape[0], groups, -1}).summed(2);
  const auto filters = viewed(argument(1), {1, groups, -1}).summed(2);
  c10::DimVector channels(shape.size(), 1);
  channels[1] = shape[1];
  auto result = multiply(pictures, filters);
  result.shape[2] = shape[1] / groups;
  if (!operation_->inputs[2].empty()) result = result + viewed(argument(2), {1, groups, -1});
  channels[0] = shape[0];
  return viewed(result, channels);
}

std::optional<Dependence> Tracer::rearranged(size_t output) {
  bool indices_known = true;
  const auto index = [&](size_t id) {
    auto contents = provenance_.contents(id, Provenance::fixed);
    used_fixed_index = used_fixed_index || (contents.defined() && provenance_.follows(id, Provenance::fixed));
    return contents;
  };
  for (size_t position = 0; position < operation_->inputs.size(); ++position) {
    for (const auto id : operation_->inputs[position])
      indices_known = indices_known && (!is_index(*operation_, position) || index(id).defined());
  }
  const Rearranged step{record_, *operation_, output, index};
  const auto facts = [&](size_t id) { return read(id); };
  if (rule_->form == Form::view) return through_view(step, facts);
  if (indices_known)
    return rule_->form == Form::move ? through_move(step, facts) : through_accumulation(step, facts);
  if (const auto lookup = through_lookup(step, facts))
    return multiply(nonlinear(lookup->choosers), lookup->picked);
  return written_by_index();
}

std::optional<Dependence> Tracer::written_by_index() {
  const auto& inputs = operation_->inputs;
  if (is(Trait::puts) && operation_->arguments[1].toListRef().size() == 1) {
    const auto& mask = record_.values[inputs[1].front()];
    const bool fills = mask.tensor.scalar_type() == torch::kBool && mask.shape == shape_of_argument(0) &&
                       shape_of_argument(2).empty();
    return fills ? std::optional(chosen(inputs[1].front(), argument(2), argument(0))) : std::nullopt;
  }
  if (!is(Trait::scatters)) return std::nullopt;
  const auto axis = operation_->arguments[1].toInt();
  const auto places = argument(2).summed(axis), base = argument(0);
  const auto values = argument(3).shape.empty() ? argument(3) : argument(3).summed(axis);
  if (!at::is_expandable_to(places.shape, base.shape) || !at::is_expandable_to(values.shape, base.shape))
    return std::nullopt;
  return multiply(nonlinear(places), values + base);
}

Dependence Tracer::other(size_t output) {
  switch (rule_->form) {
    case Form::fresh:
      return number(uniform_value(*operation_).value_or(1));
    case Form::copy:
      return read(operands_of(*operation_).front());
    case Form::choice:
      return is_index(*operation_, 0) ? chosen(operation_->inputs[0].front(), argument(1), argument(2))
                                      : chosen(operation_->inputs[1].front(), argument(2), argument(0));
    case Form::view:
    case Form::move:
    case Form::accumulate: {
      const auto found = rearranged(output);
      return found ? *found : lost(output);
    }
    case Form::function:
      return function(output);
    case Form::sum:
    case Form::mix:
      return along_axes(output);
    case Form::convolution:
      return convolved(output);
    case Form::arithmetic:
    case Form::product:
    case Form::unknown:
      break;
  }
  return lost(output);
}

}  // namespace harmonium::detail
