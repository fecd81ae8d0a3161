#include "capture/provenance.hpp"

#include "capture/inspect.hpp"

namespace harmonium::detail {

Provenance::Provenance(const Record& record, const Record& again)
    : record_(&record), sources_(record.values.size()) {
  const bool comparable = record.fingerprint == again.fingerprint;
  const auto same_contents = [&](size_t id) {
    const auto &first = record.values[id].tensor, &second = again.values[id].tensor;
    return first.is_same(second) || first.layout() != torch::kStrided ||
           (first.eq(second) | first.ne(first)).all().item<bool>();
  };
  std::vector<bool> unseen(sources_.size());
  for (const auto id : leaves_of(record)) {
    const auto& value = record.values[id];
    sources_[id] = value.tensor.requires_grad() ? parameter : fixed;
    if (value.origin == Record::Origin::state) continue;
    unseen[id] = !comparable || !value.tensor.is_same(again.values[id].tensor);
    if (!comparable || !same_contents(id)) sources_[id] |= chance;
  }
  for (size_t id = 0; id < sources_.size() && record.values[id].origin == Record::Origin::input; ++id)
    sources_[id] = id == 0 ? visible : hidden;

  for (const auto& operation : record.operations) {
    unsigned sources = operation.handle.hasTag(at::Tag::nondeterministic_seeded) ? chance : 0;
    bool reads_unseen = false;
    for (const auto id : operands_of(operation)) {
      sources |= sources_[id];
      reads_unseen = reads_unseen || unseen[id];
    }
    for (const auto id : operation.outputs) {
      sources_[id] |= sources;
      // As when an accessor writes into torch::zeros.
      const bool changed = comparable && !follows(id, parameter | chance | hidden | visible) &&
                           !record.values[id].overwritten && !same_contents(id);
      if (changed) sources_[id] |= chance;
      unseen[id] = unseen[id] || reads_unseen || changed;
    }
  }
  unseen_writes_ = unseen[record.result];
}

Tensor Provenance::contents(size_t id, unsigned trusted) const {
  const auto& value = record_->values[id];
  if (follows(id, ~trusted) || value.overwritten || value.tensor.layout() != torch::kStrided) return {};
  return value.tensor.detach().cpu();
}

}  // namespace harmonium::detail
