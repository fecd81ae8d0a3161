#include "files/bytes.hpp"
#include "runs/pairs/pairs.hpp"

namespace harmonium::detail {

Tensor read_contacts(const std::string& file, int64_t sites) {
  constexpr auto layout = "give a table whose lines begin with two sites and end with their distance in Å";
  if (file.ends_with(".pdb") || file.ends_with(".cif"))
    fail("{} holds atoms, not pairs of sites; {}", file, layout);
  const auto table = load_data(file).values.to(torch::kDouble);
  if (table.size(1) < 2) fail("{} has one column; {}", file, layout);
  const auto pairs = table.slice(1, 0, 2);
  const auto bad = (pairs != pairs.round().clamp(1, sites)).any(1).nonzero();
  if (bad.numel() > 0) {
    const auto row = pairs[bad[0].item<int64_t>()];
    fail("{} lists the pair {:g}, {:g}, but the model's sites are 1 to {}; {}", file, row[0].item<double>(),
         row[1].item<double>(), sites, layout);
  }
  constexpr double contact_distance = 8;
  const auto close =
      (table.size(1) == 2 ? pairs : pairs.index({table.select(1, -1) < contact_distance})).to(torch::kLong) -
      1;
  const auto contacts =
      torch::zeros({sites, sites}, torch::kBool).index_put_({close.select(1, 0), close.select(1, 1)}, true);
  return contacts | contacts.t();
}

Tensor top_pairs(const Tensor& scores, int64_t count) {
  constexpr int64_t least_separation = 5;
  const auto pairs = torch::triu_indices(scores.size(0), scores.size(0), least_separation);
  return pairs.t().index_select(0,
                                scores.index({pairs[0], pairs[1]}).argsort(true, 0, true).slice(0, 0, count));
}

}  // namespace harmonium::detail
