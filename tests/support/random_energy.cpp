#include "support/random_energy.hpp"

#include <random>

namespace harmonium::test {
namespace {

using Expression = std::function<Tensor(const Tensor& x, Improvised& p)>;

class Composer {
 public:
  using Term = std::function<Tensor(const Tensor& v, const Tensor& h, Improvised& p)>;

  Composer(uint64_t seed, RandomEnergy& result) : engine_(seed), result_(result) {}

  int64_t pick(int64_t count) { return static_cast<int64_t>(engine_() % count); }

  /// Mostly a smooth one. Those of the other kinds are often met, since each energy has several.
  Expression operation() {
    const auto draw = pick(100);
    const auto kind = draw < 88   ? Operation::Kind::smooth
                      : draw < 98 ? Operation::Kind::rough
                      : draw < 99 ? Operation::Kind::cut
                                  : Operation::Kind::mixing;
    const Operation* chosen = nullptr;
    while (chosen == nullptr || chosen->kind != kind) chosen = &operations()[pick(std::ssize(operations()))];
    result_.description += chosen->name + "; ";
    result_.smooth = result_.smooth && kind == Operation::Kind::smooth;
    result_.has_true_score = result_.has_true_score && kind != Operation::Kind::cut;
    result_.derivable = result_.derivable && kind != Operation::Kind::mixing;
    return chosen->apply;
  }

  /// A function of `inputs` columns with `width` columns.
  Expression compose(int64_t inputs, int64_t width, int64_t depth) {
    if (depth == 0 && inputs == width && pick(2) == 0) return [](const Tensor& v, Improvised&) { return v; };
    if (depth == 0)
      return [=](const Tensor& v, Improvised& p) { return torch::linear(v, p({width, inputs}), p({width})); };
    const auto form = pick(6);
    if (form == 0) {
      return [=, x = compose(inputs, inputs, depth)](const Tensor& v, Improvised& p) {
        const auto inner = x(v, p);
        return inner.matmul(p({inputs, width}));
      };
    }
    const auto x = compose(inputs, width, depth - 1);
    if (form > 2) return [x, f = operation()](const Tensor& v, Improvised& p) { return f(x(v, p), p); };
    return [x, form, y = compose(inputs, width, depth - 1)](const Tensor& v, Improvised& p) {
      const auto first = x(v, p);
      return form == 1 ? first - 0.5 * y(v, p) : first * y(v, p).tanh();
    };
  }

  Units units(int64_t support, int64_t count, bool hidden = false) {
    auto chosen = std::vector{real(count), positive(count), binary(count), spin(count),
                              one_hot(count, 2 + pick(2))}[support];
    if (support == 4 && hidden && pick(2) == 0) chosen = at_most_one(count, chosen.states);
    result_.description += std::to_string(count) + " " + chosen.support + "; ";
    return chosen;
  }

  /// In place of real units. A sphere or a simplex is a single point.
  Units on_domain(int64_t count, bool hidden) {
    const auto ball = [](const Tensor& v) { return 6 - v.square().sum(1); };
    auto chosen = std::vector{angle(count),          interval(count, -0.5, 2),
                              ordered(count, 3),     sphere(1, hidden ? 2 : count + 1),
                              simplex(1, count + 1), region(count, ball)}[pick(hidden ? 4 : 6)];
    result_.description += "or rather " + chosen.support + "; ";
    return chosen;
  }

  /// Makes the block too long to be enumerated, and joins each of its units to an earlier one.
  Term along_a_tree(int64_t inputs, Units& units) {
    units.shape = {units.states > 1 ? 6 - units.states / 2 - units.states / 3 : 6};
    const bool chain = pick(2) == 0, varies = pick(2) == 0;
    result_.description += chain ? "lengthened to a chain; " : "enlarged to a tree; ";
    std::vector<int64_t> parents;
    for (int64_t child = 1; child < units.count(); ++child)
      parents.push_back(chain ? child - 1 : pick(child));
    const auto edges = std::ssize(parents);
    return [=, states = units.states, strength = compose(inputs, edges, pick(2))](
               const Tensor& v, const Tensor& h, Improvised& p) {
      const auto x = h.unflatten(1, {-1, states});
      const auto products = (x.slice(1, 1) * x.index_select(1, torch::tensor(parents)).roll(1, 2)).sum(2);
      return products * (varies ? strength(v, p).tanh() : p({edges}));
    };
  }

  /// The part of the energy that holds one hidden block, [rows, block width].
  Term hidden_term(int64_t inputs, const Units& units) {
    const auto first = compose(inputs, units.width(), pick(3)),
               second = compose(inputs, units.width(), pick(2));
    const bool varies = pick(2) == 0;
    const auto form = pick(3), extra = pick(8);
    const auto of_h = extra < 2 ? operation() : Expression();
    if (extra < 3) {
      result_.derivable = false;
      result_.smooth = result_.smooth && extra < 2;
      result_.description += extra < 2 ? "that on h; " : "a faint coupling; ";
    }
    return [=](const Tensor& v, const Tensor& h, Improvised& p) {
      const auto u = first(v, p);
      const auto scale = 0.8 + (varies ? second(v, p) : p({units.width()})).sigmoid();
      Tensor term;
      if (units.support == "sphere") {
        term = -u * h;
      } else if (units.discrete()) {
        term = form == 0 ? 0.5 * scale * (h - u).square() : form == 1 ? (u + h).cos() : -u * h;
      } else if (units.support == "positive" && form == 0) {
        term = (2 + u.tanh().square()) * h - scale * h.log();
      } else {
        term = form == 1 ? h * (0.5 * scale * h - u.tanh()) : 0.5 * scale * (h - u.tanh()).square();
      }
      if (of_h) term = term + 0.1 * u.tanh() * of_h(h, p);
      // Zero at almost all states that a probe would try.
      if (extra == 2) term = term + 0.05 * (v.slice(1, 0, 1) - 4.5).relu() * h * h.roll(1, 1);
      return term;
    };
  }

 private:
  std::mt19937_64 engine_;
  RandomEnergy& result_;
};

}  // namespace

RandomEnergy::RandomEnergy(uint64_t seed) {
  Composer composer(seed, *this);
  // The sizes are so small that they often equal each other, and the number of rows.
  auto visible = composer.units(std::array{0, 0, 0, 1, 2, 3, 4}.at(composer.pick(7)), 1 + composer.pick(3));
  std::vector<Units> hidden;
  bool has_grid = false;
  for (auto blocks = std::array{0, 1, 1, 1, 2}.at(composer.pick(5)); blocks > 0; --blocks) {
    const auto support = has_grid ? 2 + composer.pick(2) : composer.pick(5);
    const auto most = !hidden.empty() ? 1 : support < 2 ? (composer.pick(2) == 0 && blocks == 1 ? 2 : 1) : 3;
    hidden.push_back(composer.units(support, 1 + composer.pick(most), /*hidden=*/true));
    has_grid = has_grid || support < 2;
  }
  Composer domains(~seed, *this);
  if (visible.support == "real" && domains.pick(3) == 0) visible = domains.on_domain(visible.count(), false);
  for (auto& units : hidden) {
    if (units.support == "real" && domains.pick(3) == 0) units = domains.on_domain(units.count(), true);
  }
  Composer trees(seed << 32U, *this);
  const auto links = hidden.size() == 1 && hidden[0].discrete() && trees.pick(4) == 0
                         ? trees.along_a_tree(visible.width(), hidden[0])
                         : nullptr;
  std::vector<Composer::Term> terms;
  terms.reserve(hidden.size());
  for (const auto& units : hidden) terms.push_back(composer.hidden_term(visible.width(), units));
  const auto rest = composer.compose(visible.width(), 1 + composer.pick(4), composer.pick(4));
  // The first block with the second, or with itself. It is weak enough to leave any conditional normalisable.
  const bool coupled = !hidden.empty() && composer.pick(3) == 0;
  const auto strength = coupled ? composer.compose(visible.width(), 1, composer.pick(2)) : nullptr;
  if (coupled) description += "a coupling; ";
  if (coupled && hidden.size() == 1 && hidden[0].support == "positive") derivable = false;
  const bool triples = visible.discrete() && composer.pick(3) == 0;
  if (triples) description += "products of three units; ";
  model = std::make_unique<Improvised>(
      visible, hidden,
      [=](Improvised& p, const Tensor& given, const Hidden& h) {
        const auto periodic = [](const Units& units, const Tensor& x) {
          return units.support == "angle" ? x.sin() : x;
        };
        const auto block = [&](size_t i) { return periodic(hidden[i], h[i == 0 ? "h" : "g"].flatten(1)); };
        const auto v = periodic(visible, given);
        auto total = rest(v, p).sum(1) + 0.5 * v.square().sum(1);
        if (triples)
          total = total + (v * v.roll(visible.states, 1) * v.roll(2 * visible.states, 1)).mv(p({v.size(1)}));
        for (size_t i = 0; i < terms.size(); ++i) total = total + terms[i](v, block(i), p).sum(1);
        if (links) total = total + links(v, block(0), p).sum(1);
        if (!coupled) return total;
        const auto x = block(0), y = terms.size() > 1 ? block(1) : x.flip(1);
        return total + 0.2 * strength(v, p).tanh().squeeze(1) * x.select(1, 0) * y.select(1, 0);
      },
      seed);
}

}  // namespace harmonium::test
