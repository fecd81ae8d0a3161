#pragma once

#include <set>

#include "formulas/notation.hpp"
#include "ir/formula/formula.hpp"

namespace harmonium::detail {

/// Writes formulas entry by entry, with indices and sums. What is long or stands in several places gets a
/// name.
class IndexWriter {
 public:
  /// `all` are the formulas that will be asked for. An axis of `visible_width` is indexed by i where it can
  /// be.
  IndexWriter(const Notation& notation, const Formulas& all, int64_t visible_width);

  /// The equation of a formula, and then of the names in it that are new. One that has no name gets `word`.
  std::vector<std::string> equations(Formula x, const std::string& word);
  /// What the functions and selections that were new since the last call mean.
  std::string legend();
  /// About how many symbols those equations would take.
  int64_t length(Formula x) const;

 private:
  enum class Binding : uint8_t { sum, big_sum, product, power, atom };
  struct Written {
    std::string text;
    Binding binding = Binding::atom;
  };
  /// The entry that is wanted, and the letters that are taken.
  struct Place {
    std::string row;
    std::string column;
    std::string letters;
  };

  int64_t choose_names(const Symbolic* x, const std::map<const Symbolic*, int>& uses);
  std::string fresh_index(Place& place, int64_t size) const;
  bool changes_layout(const Index& index) const;
  const Symbolic* seen_through(const Symbolic* x) const;
  bool has_name(const Symbolic* x) const { return to_name_.contains(x) || aliases_.contains(x); }
  std::string bare_name(const Symbolic* x);
  std::string with_indices(const std::string& text, const Extent& extent, const Place& place) const;
  std::string selected(const Index& index, const std::string& column);
  std::string call(const std::string& name, const std::vector<std::string>& arguments);
  std::string bracketed(const Written& x, Binding least) const;
  Written numeral(double value) const;

  Written written(const Symbolic* x, const Place& place);
  Written opened(const Symbolic* x, const Place& place);
  Written sum(const Symbolic* x, const Place& place);
  Written product(double coefficient, const std::vector<std::pair<const Symbolic*, Place>>& parts,
                  bool open = false);
  Written power(const Symbolic* base, double exponent, const Place& place);
  Written whole(const Symbolic* x, const Place& place);
  Written contraction(const Symbolic* x, Place place);

  const Notation& notation_;
  int64_t visible_width_;
  bool convolves_ = false;
  std::map<const Symbolic*, int64_t> inline_lengths_;
  std::set<const Symbolic*> to_name_;
  std::map<const Symbolic*, int64_t> numbers_;          // of the names that we make up
  std::map<const Symbolic*, const Symbolic*> aliases_;  // the names that forms have been given
  std::set<const Symbolic*> defined_;
  std::deque<const Symbolic*> pending_;
  std::map<Index, int64_t> selections_;
  std::set<std::string> explained_;
  std::string legend_;
};

}  // namespace harmonium::detail
