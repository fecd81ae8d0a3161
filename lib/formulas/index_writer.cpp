#include "formulas/index_writer.hpp"

#include "formulas/uses.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

using WrittenOp = Symbolic::Op;

template <typename... Parts>
std::string filled(const char* pattern, const Parts&... parts) {
  return fmt::format(fmt::runtime(pattern), parts...);
}

/// What a name that is not common means; empty for the others.
std::string meaning_of(const std::string& name) {
  static const std::map<std::string, std::string> meanings{
      {"softplus", "softplus(x) is log(1 + exp x)."},
      {"L", "L(z) is the logarithm of the integral of exp(zt − t²/2) over t > 0."},
      {"M1", "Mk(z) is the k-th moment of t under the density that L(z) normalises."},
      {"softmax", "softmax works over each unit's states."},
      {"softmax₀", "softmax₀ works over each pool's states and one more at 0."},
      {"logsumexp₀", "logsumexp₀ works over each pool's states and one more at 0."},
      {"∗", "∗ is the energy's convolution, and an index runs over channels and places."},
      {"∗′", "∗′ is its transpose."},
      {"Gaussian",
       "Gaussian takes the coefficients of jointly Gaussian units to their log-mass, means and covariances."},
      {"π", "Each π is a fixed list of places, such as the channel of each pixel."},
      {"c", "Each c is a fixed list of numbers."}};
  return meanings.contains(name) ? meanings.at(name) : "";
}

}  // namespace

IndexWriter::IndexWriter(const Notation& notation, const Formulas& all, int64_t visible_width)
    : notation_(notation), visible_width_(visible_width) {
  const auto uses = uses_under(all);
  convolves_ = std::ranges::any_of(uses, [](const auto& entry) {
    return entry.first->op == WrittenOp::whole && entry.first->label.symbol.starts_with("∗");
  });
  for (const auto& [form, count] : uses) {
    const auto* inner = form->op == WrittenOp::named ? form->operands[0] : form;
    if (inner->op == WrittenOp::named || inner == form || inner->operands.empty()) continue;
    auto& alias = aliases_[inner];
    if (alias == nullptr || form->id < alias->id) alias = form;
  }
  for (const auto& x : all) choose_names(x.form, uses);
}

/// Returns the symbols that `x` takes where it stands.
int64_t IndexWriter::choose_names(const Symbolic* x, const std::map<const Symbolic*, int>& uses) {
  constexpr int64_t longest_repeated = 6, longest = 22;
  if (!inline_lengths_.contains(x)) {
    const bool unseen =
        x->op == WrittenOp::spread || x->op == WrittenOp::transpose || x->op == WrittenOp::product;
    int64_t length = unseen ? 0 : 1;
    for (const auto* operand : x->operands) {
      const auto own = choose_names(operand, uses);
      // A whole takes its operands without indices, so they need names.
      if (x->op == WrittenOp::whole && seen_through(operand)->op != WrittenOp::leaf)
        to_name_.insert(seen_through(operand));
      if (own > longest && x->op != WrittenOp::named) to_name_.insert(operand);
      length += to_name_.contains(operand) ? 1 : own;
    }
    inline_lengths_[x] = length;
    if (x->op == WrittenOp::named ||
        (uses.at(x) > 1 && (length > longest_repeated || (x->op == WrittenOp::matmul && x->extent.rows))))
      to_name_.insert(x);
  }
  return to_name_.contains(x) ? 1 : inline_lengths_.at(x);
}

int64_t IndexWriter::length(Formula x) const {
  int64_t length = 0;
  std::set<const Symbolic*> seen;
  for (std::vector open{x.form}; !open.empty();) {
    const auto* form = open.back();
    open.pop_back();
    if (defined_.contains(form) || !seen.insert(form).second) continue;
    if (form == x.form || to_name_.contains(form)) length += inline_lengths_.at(form);
    open.insert(open.end(), form->operands.begin(), form->operands.end());
  }
  return length;
}

std::vector<std::string> IndexWriter::equations(Formula x, const std::string& word) {
  std::vector<std::string> lines;
  if (x->op != WrittenOp::named)
    lines.push_back(notation_.word(word) + notation_.sign("=") + opened(x.form, {}).text);
  if (x->op == WrittenOp::named) {
    defined_.erase(x.form);
    bare_name(x.form);
  }
  for (; !pending_.empty(); pending_.pop_front()) {
    const auto* form = pending_.front();
    Place place;
    if (form->extent.height > 1) place.row = fresh_index(place, form->extent.height);
    if (form->extent.width > 1) place.column = fresh_index(place, form->extent.width);
    lines.push_back(written(form, place).text + notation_.sign("=") + opened(form, place).text);
  }
  return lines;
}

std::string IndexWriter::legend() { return std::exchange(legend_, {}); }

std::string IndexWriter::fresh_index(Place& place, int64_t size) const {
  const std::string letters = size == visible_width_ ? "iklmnrstabdefxyz" : "jklmnrstabdefxyz";
  const auto free = letters.find_first_not_of(place.letters);
  place.letters += free == std::string::npos ? '+' : letters[free];
  return free == std::string::npos ? notation_.word(fmt::format("j{}", place.letters.size()))
                                   : notation_.symbol({letters[free]});
}

/// Pictures are stored with their channels in either of two places, which is no part of the model.
bool IndexWriter::changes_layout(const Index& index) const {
  const Selection selection(index, std::ranges::max(index) + 1);
  return convolves_ && selection.strided() && selection.injective() && selection.width() == selection.size();
}

const Symbolic* IndexWriter::seen_through(const Symbolic* x) const {
  const bool same =
      x->op == WrittenOp::gather && x->extent == x->operands[0]->extent && changes_layout(x->index);
  return same ? x->operands[0] : x;
}

std::string IndexWriter::bare_name(const Symbolic* x) {
  if (aliases_.contains(x)) return bare_name(aliases_.at(x));
  const auto& [symbol, users, tag] = x->label;
  const bool leaf = x->op == WrittenOp::leaf, literal = leaf && !x->numbers.empty();
  if (!leaf && defined_.insert(x).second) pending_.push_back(x);
  if (literal) call("c", {});
  if (literal || (!leaf && x->op != WrittenOp::named)) {
    const auto number = numbers_.try_emplace(x, numbers_.size() + 1).first->second;
    return filled(notation_.flat ? "{}{}" : notation_.tagged, notation_.symbol(literal ? "c" : "u"),
                  notation_.numeral(std::to_string(number)));
  }
  const auto text = users       ? notation_.name(symbol)
                    : x->tensor ? notation_.symbol(symbol)
                    : leaf      ? notation_.word(symbol)
                                : notation_.symbol(symbol);
  return tag.empty() ? text : filled(notation_.tagged, text, notation_.name(tag));
}

std::string IndexWriter::with_indices(const std::string& text, const Extent& extent,
                                      const Place& place) const {
  const auto indices = extent.height == 1  ? place.column
                       : extent.width == 1 ? place.row
                                           : place.row + notation_.sign(",") + place.column;
  return extent.height * extent.width == 1 ? text : filled(notation_.indexed, text, indices);
}

/// index[column]
std::string IndexWriter::selected(const Index& index, const std::string& column) {
  auto first = notation_.numeral(std::to_string(index.front()));
  if (index.size() == 1) return first;
  if (is_range(index)) return index.front() == 0 ? column : column + notation_.sign("+") + first;
  if (changes_layout(index)) return column;
  call("π", {});
  const auto number = selections_.try_emplace(index, selections_.size() + 1).first->second;
  return filled(notation_.flat ? "{}{}" : notation_.indexed, notation_.symbol("π"),
                notation_.numeral(std::to_string(number))) +
         filled(notation_.brackets, column);
}

std::string IndexWriter::call(const std::string& name, const std::vector<std::string>& arguments) {
  if (const auto meaning = meaning_of(name); !meaning.empty() && explained_.insert(name).second)
    legend_ += (legend_.empty() ? "" : " ") + meaning;
  return notation_.word(name) +
         filled(notation_.brackets, fmt::to_string(fmt::join(arguments, notation_.sign(","))));
}

std::string IndexWriter::bracketed(const Written& x, Binding least) const {
  return x.binding < least ? filled(notation_.brackets, x.text) : x.text;
}

/// Of a number that is not negative.
IndexWriter::Written IndexWriter::numeral(double value) const {
  if (!std::isfinite(value)) return {notation_.symbol("∞")};
  if (value == 0.5 && notation_.flat) return {"½"};
  const auto digits = [&](double x) { return notation_.numeral(fmt::format("{:.6g}", x)); };
  for (int divisor = 2; divisor <= 8 && value != std::round(value); ++divisor) {
    if (std::abs(value * divisor - std::round(value * divisor)) < 1e-12 && value * divisor > 0.5 &&
        value < 4 && divisor != 5)
      return {filled(notation_.fraction, digits(value * divisor), digits(divisor)),
              notation_.flat ? Binding::sum : Binding::power};
  }
  return {digits(value)};
}

IndexWriter::Written IndexWriter::written(const Symbolic* x, const Place& place) {
  if (x->op != WrittenOp::leaf && !has_name(x)) return opened(x, place);
  return {with_indices(bare_name(x), x->extent, place), x->tensor ? Binding::atom : Binding::product};
}

IndexWriter::Written IndexWriter::opened(const Symbolic* x, const Place& place) {
  switch (x->op) {
    case WrittenOp::leaf:
      return written(x, place);
    case WrittenOp::named: {
      const auto* inner = x->operands[0];
      return aliases_.contains(inner) && aliases_.at(inner) == x ? opened(inner, place)
                                                                 : written(inner, place);
    }
    case WrittenOp::spread:
      return written(x->operands[0], place);
    case WrittenOp::sum:
      return sum(x, place);
    case WrittenOp::product:
      return product(1, {{x, place}}, /*open=*/true);
    case WrittenOp::function: {
      std::vector<std::string> arguments;
      for (const auto* operand : x->operands) arguments.push_back(written(operand, place).text);
      if (x->label.symbol == "log1p")
        return {call("log", {notation_.numeral("1") + notation_.sign("+") + arguments[0]})};
      return {call(x->label.symbol, arguments)};
    }
    case WrittenOp::whole:
      return whole(x, place);
    case WrittenOp::gather:
      return written(x->operands[0], {place.row, selected(x->index, place.column), place.letters});
    case WrittenOp::indicator:
      return {with_indices(notation_.symbol("δ"), {false, 2, 2},
                           {place.row, selected(x->index, place.column), {}})};
    case WrittenOp::transpose:
      return written(x->operands[0], {place.column, place.row, place.letters});
    case WrittenOp::diagonal:
      return written(x->operands[0], {place.column, place.column, place.letters});
    case WrittenOp::matmul:
    case WrittenOp::scatter:
    case WrittenOp::fold:
      break;
  }
  return contraction(x, place);
}

IndexWriter::Written IndexWriter::sum(const Symbolic* x, const Place& place) {
  std::vector<std::pair<double, const Symbolic*>> terms;
  if (x->offset > 0 || x->operands.empty()) terms.emplace_back(x->offset, nullptr);
  for (size_t i = 0; i < x->operands.size(); ++i) terms.emplace_back(x->numbers[i], x->operands[i]);
  if (x->offset < 0 && !x->operands.empty()) terms.emplace_back(x->offset, nullptr);
  // What depends on the row comes before a bias, and a positive term before all.
  std::ranges::stable_partition(terms, [](const auto& term) {
    return term.second == nullptr ? term.first > 0 : term.second->extent.rows;
  });
  const auto positive = std::ranges::find_if(terms, [](const auto& term) { return term.first >= 0; });
  if (positive != terms.end()) std::rotate(terms.begin(), positive, positive + 1);
  Written result{{}, Binding::sum};
  for (const auto& [weight, operand] : terms) {
    const auto term =
        operand == nullptr ? numeral(std::abs(weight)) : product(std::abs(weight), {{operand, place}});
    if (terms.size() == 1 && weight >= 0) return term;
    if (weight < 0 || !result.text.empty())
      result.text += result.text.empty() && notation_.flat ? "−" : notation_.sign(weight < 0 ? "−" : "+");
    result.text += operand == nullptr || weight == 1 ? term.text : bracketed(term, Binding::big_sum);
  }
  return result;
}

IndexWriter::Written IndexWriter::power(const Symbolic* base, double exponent, const Place& place) {
  auto text = written(base, place);
  if (exponent == 1) return text;
  if (notation_.flat && exponent == 2) return {bracketed(text, Binding::atom) + "²", Binding::power};
  return {filled(notation_.power, bracketed(text, Binding::atom),
                 notation_.flat ? bracketed(numeral(exponent), Binding::atom)
                                : notation_.numeral(fmt::format("{:g}", exponent))),
          Binding::power};
}

IndexWriter::Written IndexWriter::product(double coefficient,
                                          const std::vector<std::pair<const Symbolic*, Place>>& parts,
                                          bool open) {
  std::array<std::vector<Written>, 2> sides;  // above and below the line
  for (const auto& [x, place] : parts) {
    if (x->op != WrittenOp::product || (has_name(x) && !open)) {
      sides[0].push_back(written(x, place));
      continue;
    }
    for (size_t i = 0; i < x->operands.size(); ++i)
      sides.at(x->numbers[i] < 0 ? 1 : 0).push_back(power(x->operands[i], std::abs(x->numbers[i]), place));
  }
  const auto joined = [&](std::vector<Written> factors) -> Written {
    if (factors.size() < 2) return factors.empty() ? numeral(1) : factors.front();
    // A sum over an index reaches to the end of the product.
    std::ranges::stable_partition(factors,
                                  [](const Written& factor) { return factor.binding != Binding::big_sum; });
    const bool reaches = factors.back().binding == Binding::big_sum;
    std::vector<std::string> texts;
    for (const auto& factor : factors)
      texts.push_back(
          bracketed(factor, reaches && &factor == &factors.back() ? Binding::big_sum : Binding::product));
    return {fmt::to_string(fmt::join(texts, notation_.times)), reaches ? Binding::big_sum : Binding::product};
  };
  if (coefficient != 1 && (sides[1].empty() || sides[0].empty()))
    sides[0].insert(sides[0].begin(), numeral(std::exchange(coefficient, 1)));
  if (sides[1].empty()) return joined(sides[0]);
  const auto above = joined(sides[0]), below = joined(sides[1]);
  const Written fraction{notation_.flat ? filled(notation_.fraction, bracketed(above, Binding::product),
                                                 bracketed(below, Binding::power))
                                        : filled(notation_.fraction, above.text, below.text),
                         Binding::product};
  return coefficient == 1 ? fraction : joined({numeral(coefficient), fraction});
}

IndexWriter::Written IndexWriter::whole(const Symbolic* x, const Place& place) {
  const auto& name = x->label.symbol;
  std::vector<std::string> operands;
  for (const auto* operand : x->operands) operands.push_back(bare_name(seen_through(operand)));
  auto text = call(name, operands);
  const auto inverse = [&] {
    return filled(notation_.power, operands[0],
                  notation_.flat ? "−1" : notation_.sign("−") + notation_.numeral("1"));
  };
  if (name == "inverse") text = filled(notation_.brackets, inverse());
  if (name == "⁻¹") text = filled(notation_.brackets, inverse() + notation_.times + operands[1]);
  if (name.starts_with("∗"))
    text = filled(
        notation_.brackets,
        operands[1] +
            (name == "∗" ? notation_.sign(name) : notation_.times + notation_.word(name) + notation_.times) +
            operands[0]);
  return {with_indices(text, x->extent, place)};
}

IndexWriter::Written IndexWriter::contraction(const Symbolic* x, Place place) {
  const auto* operand = x->operands[0];
  const auto outer = place;
  const auto index =
      fresh_index(place, x->op == WrittenOp::fold ? operand->extent.height : operand->extent.width);
  (x->op == WrittenOp::fold ? place.row : place.column) = index;
  auto range = index;
  if (x->op == WrittenOp::scatter && x->extent.width > 1)
    range += notation_.sign(":") + selected(x->index, index) + notation_.sign("=") + outer.column;
  if (x->op != WrittenOp::matmul)
    return {filled(notation_.sum, range, bracketed(written(operand, place), Binding::big_sum)),
            Binding::big_sum};

  const auto [rows, height, width] = x->operands[1]->extent;
  auto column = outer.column;
  if (x->extent.width > width) {
    // Column c takes run c/width of the operand, and column c mod width of the matrix.
    Index starts, columns;
    for (int64_t c = 0; c < x->extent.width; ++c) {
      starts.push_back(c / width * height);
      columns.push_back(c % width);
    }
    place.column = selected(starts, column) + notation_.sign("+") + index;
    column = selected(columns, column);
  }
  const auto summand = product(1, {{x->operands[1], {index, column, place.letters}}, {operand, place}});
  return {filled(notation_.sum, range, summand.text), Binding::big_sum};
}

}  // namespace harmonium::detail
