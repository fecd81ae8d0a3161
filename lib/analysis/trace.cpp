#include "analysis/trace.hpp"

#include "analysis/tracer.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

/// Labels are rows, and even a sum must not bring two together.
class RowTracer : public Tracer {
 public:
  using Tracer::Tracer;

  RowTrace trace;
  std::string shuffling;  // The first operation that moved rows to one another's places.

 private:
  Dependence lost(size_t output) override {
    const auto operands = operands_of(*operation_);
    if (std::ranges::any_of(operands, [&](size_t id) { return read(id).depends(); })) trace.complete = false;
    return Dependence::constant(record_.values[output].shape);
  }

  Dependence finished(Dependence fact, size_t output) override {
    fact = Tracer::finished(std::move(fact), output);
    if (!fact.depends()) return fact;
    const auto first = read(operands_of(*operation_).front());
    const bool selects = rule_->form == Form::move || rule_->form == Form::accumulate || is(Trait::selects);
    if (selects && works_along_rows(first)) {
      trace.reorders = true;
      if (shuffling.empty() && first.shape == fact.shape) shuffling = operation_->name;
    }
    return blamed(fact, fact.several());
  }

  bool works_along_rows(const Dependence& x) const {
    if (!x.depends()) return false;
    auto named = operation_->named("dim");
    if (named.isNone()) named = operation_->named("dims");
    const auto axes = named.isInt()       ? std::vector{named.toInt()}
                      : named.isIntList() ? named.toIntVector()
                                          : Index();
    const auto labels = x.marks.at(Mark::highest).expand(x.shape);
    return axes.empty() || std::ranges::any_of(axes, [&](int64_t axis) {
             return axis >= labels.dim() || axis < -labels.dim() ||
                    !labels.amax(axis).equal(labels.where(labels > 0, Dependence::label_limit).amin(axis));
           });
  }
};

UnitTrace traced_units(Tracer& tracer, const Layer& layer) {
  const auto result = tracer.run();
  UnitTrace trace;
  for (const auto& [term, where] : result.terms) {
    if (!term.constant()) trace.terms[term] = tracer.origins[term];
  }
  // A term on the way counts too: x·y⁻¹ of two units with one label would pass for a constant.
  trace.degrees.assign(layer.size(), 0);
  for (const auto& [term, origin] : tracer.origins) {
    if (term.constant()) continue;
    auto& degree = trace.degrees[term.block];
    const bool monomial = !term.other && !term.times_sign && term.logs == 0 && term.power >= 0 &&
                          term.power == std::round(term.power);
    degree = monomial && degree >= 0 ? std::max(degree, static_cast<int>(term.power)) : -1;
  }
  if (const auto fault = tracer.fault_in(result)) {
    const auto block_of = [&](int32_t label) -> size_t {
      return std::ranges::count_if(layer, [&](const Block& block) { return block.offset <= label; }) - 1;
    };
    trace.coupling = {fault->operation, block_of(fault->lowest), block_of(fault->highest)};
  }
  return trace;
}

}  // namespace

RowTrace trace_rows(const Provenance& provenance, unsigned trusted) {
  const auto& values = provenance.record().values;
  const auto rows = torch::arange(values.front().shape[0]);
  std::map<size_t, Dependence> inputs;
  for (size_t id = 0; id < values.size() && values[id].origin == Record::Origin::input; ++id)
    inputs[id] =
        Dependence::labelled(rows.unsqueeze(1).expand(values[id].shape), {.block = 0, .other = true});
  RowTracer tracer(provenance, trusted, inputs);
  const auto result = tracer.run();
  auto trace = tracer.trace;
  trace.used_fixed_index = tracer.used_fixed_index;
  if (!result.depends()) return trace;
  const auto labels = result.marks.at(Dependence::Mark::highest);
  const auto fault = tracer.fault_in(result);
  if (fault || ((labels > 0) & (labels != rows + 1)).any().item<bool>())
    trace.mixing = !tracer.shuffling.empty() ? tracer.shuffling : fault ? fault->operation : "view";
  return trace;
}

UnitTrace trace_units(const Provenance& provenance, unsigned trusted, const Layer& layer, Side side,
                      bool reals_as_one) {
  const auto rows = provenance.record().values.front().shape[0];
  std::map<size_t, Dependence> inputs;
  for (int block = 0; const auto& [name, units, offset] : layer) {
    // A unit's label is its first column in the flat layer.
    const auto columns = torch::arange(units.width());
    auto labels = offset + columns - columns % units.states;
    if (reals_as_one && is_real(units)) labels.fill_(width(layer));
    auto fact = Dependence::labelled(labels.expand({rows, -1}), {block, 1});
    if (side == Side::visible) {
      fact = fact.mapped([&, left = offset, right = width(layer) - offset - units.width()](const Tensor& x) {
        return torch::constant_pad_nd(x.narrow(0, 0, 1), {left, right}).expand({rows, -1});
      });
    }
    auto& input = inputs[side == Side::visible ? 0 : 1 + block];
    input = input + fact;
    ++block;
  }
  Tracer tracer(provenance, trusted, inputs, layer);
  return traced_units(tracer, layer);
}

UnitTrace trace_hidden(const Provenance& provenance, unsigned trusted, const Layer& layer,
                       const Index& labels, bool with_visible) {
  const auto rows = provenance.record().values.front().shape[0];
  std::map<size_t, Dependence> inputs;
  for (int block = 0; const auto& [name, units, offset] : layer) {
    const auto own = torch::tensor(c10::IntArrayRef(labels).slice(offset, units.width())).expand({rows, -1});
    const auto followed = without_repeats(own) >= 0;
    auto fact = Dependence::labelled(own, {block, 1});
    if (!followed.all().item<bool>())
      fact = fact.masked(followed) + Dependence::constant(own.sizes(), ~followed);
    if (fact.depends()) inputs[1 + block] = fact;
    ++block;
  }
  if (with_visible) {
    const auto label = torch::full({}, width(layer), torch::kLong);
    inputs[0] = Dependence::labelled(label.expand(provenance.record().values.front().shape), {0, 1});
  }
  std::set<std::pair<int64_t, int64_t>> joined;
  Tracer tracer(provenance, trusted, inputs, layer);
  tracer.joined = &joined;
  auto trace = traced_units(tracer, layer);
  trace.joined = joined;
  return trace;
}

bool reads_column(const Provenance& provenance, unsigned trusted, int64_t column) {
  const auto& shape = provenance.record().values.front().shape;
  const auto marked =
      Dependence::labelled(torch::zeros({}, torch::kLong).expand(shape), {.block = 0, .other = true})
          .masked(torch::arange(shape[1]) == column);
  return Tracer(provenance, trusted, {{0, marked + Dependence::constant(shape)}}).run().depends();
}

}  // namespace harmonium::detail
