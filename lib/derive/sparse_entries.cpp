#include "derive/sparse_entries.hpp"

namespace harmonium::detail {

std::vector<Index> SparseEntries::entries_by_column(int64_t width) const {
  std::vector<Index> places(width);
  for (int64_t e = 0; e < std::ssize(columns); ++e) places[columns[e]].push_back(e);
  return places;
}

int64_t SparseEntries::size_when_picked(const Index& picks) const {
  Index counts(std::ranges::max(columns) + 1);
  for (const auto column : columns) ++counts[column];
  int64_t size = picks.empty() ? std::ssize(columns) : 0;
  for (const auto pick : picks) size += pick >= 0 && pick < std::ssize(counts) ? counts[pick] : 0;
  return size;
}

SparseEntries SparseEntries::picked(Program& program, const Index& picks) const {
  const auto entries_of = entries_by_column(std::max(std::ranges::max(columns), std::ranges::max(picks)) + 1);
  Index taken, places;
  for (int64_t j = 0; j < std::ssize(picks); ++j) {
    if (picks[j] >= 0) taken.insert(taken.end(), entries_of[picks[j]].begin(), entries_of[picks[j]].end());
    places.resize(taken.size(), j);
  }
  return taken.empty() ? SparseEntries()
                       : SparseEntries{program.gather(entries, taken), places, composed(sources, taken)};
}

SparseEntries SparseEntries::times(Program& program, const Expr& factor) const {
  return {program.multiply(program.gather(factor, columns), entries), columns, sources};
}

SparseEntries SparseEntries::times(Program& program, const SparseEntries& other) const {
  PairNumbers places;
  for (size_t e = 0; e < other.columns.size(); ++e) places(other.columns[e], other.sources[e]);
  Index here, there;
  for (int64_t e = 0; e < entries.width; ++e) {
    if (const auto place = places.find(columns[e], sources[e]); place >= 0) {
      here.push_back(e);
      there.push_back(place);
    }
  }
  if (here.empty()) return {};
  return {program.multiply(program.gather(entries, here), program.gather(other.entries, there)),
          composed(columns, here), composed(sources, here)};
}

SparseEntries merged(Program& program, const SparseParts& parts) {
  SparseEntries whole;
  PairNumbers numbers;
  std::vector<Index> places;
  for (const auto& [entries, columns, sources] : parts) {
    auto& own = places.emplace_back();
    for (size_t e = 0; e < columns.size(); ++e) {
      if (own.emplace_back(numbers(columns[e], sources[e])) < std::ssize(whole.columns)) continue;
      whole.columns.push_back(columns[e]);
      whole.sources.push_back(sources[e]);
    }
  }
  whole.entries = number(0, numbers.size());
  for (size_t i = 0; i < parts.size(); ++i)
    whole.entries = program.add(whole.entries, program.scatter(parts[i].entries, places[i], numbers.size()));
  return whole;
}

SparseParts summed(Program& program, SparseParts parts, const Index& targets) {
  for (auto& part : parts) part.columns = composed(targets, part.columns);
  if (parts.size() > most_sparse_parts) return {merged(program, parts)};
  for (auto& part : parts) part = merged(program, {part});
  return parts;
}

}  // namespace harmonium::detail
