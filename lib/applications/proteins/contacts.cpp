#include "applications/proteins/pairs.hpp"
#include "files/bytes.hpp"

namespace harmonium::detail {

Tensor site_numbers(const std::optional<Sites>& sites, int64_t count) {
  return sites && sites->focused ? torch::tensor(sites->numbers) : torch::arange(1, count + 1);
}

Tensor read_contacts(const std::string& file, const std::optional<Sites>& sites, int64_t count) {
  constexpr auto layout = "give a table whose lines begin with two sites and end with their distance in Å";
  if (file.ends_with(".pdb") || file.ends_with(".cif"))
    fail("{} holds atoms, not pairs of sites; {}", file, layout);
  const auto table = load_data(file).values.to(torch::kDouble);
  if (table.size(1) < 2) fail("{} has one column; {}", file, layout);
  const auto pairs = table.slice(1, 0, 2);
  const auto numbers = site_numbers(sites, count);
  const auto listed = torch::isin(pairs, numbers).all(1);
  // A structure may have residues that are not sites of the focus sequence.
  const auto bad = sites && sites->focused && listed.any().item<bool>()
                       ? (pairs != pairs.round()).any(1).nonzero()
                       : (~listed).nonzero();
  if (bad.numel() > 0) {
    const auto row = pairs[bad[0].item<int64_t>()];
    fail("{} lists the pair {:g}, {:g}, but the model's sites are {} to {}; {}", file, row[0].item<double>(),
         row[1].item<double>(), numbers[0].item<int64_t>(), numbers[-1].item<int64_t>(), layout);
  }
  constexpr double contact_distance = 8;
  const auto close =
      pairs.index({table.size(1) == 2 ? listed : listed & (table.select(1, -1) < contact_distance)});
  const auto places = (close.unsqueeze(2) == numbers).to(torch::kByte).argmax(2);
  const auto contacts =
      torch::zeros({count, count}, torch::kBool).index_put_({places.select(1, 0), places.select(1, 1)}, true);
  return contacts | contacts.t();
}

Tensor top_pairs(const Tensor& scores, const std::optional<Sites>& sites) {
  constexpr int64_t least_separation = 5;
  const auto numbers = site_numbers(sites, scores.size(0));
  const auto pairs = ((numbers - numbers.unsqueeze(1)).abs() >= least_separation).triu().nonzero();
  const auto order = scores.index({pairs.select(1, 0), pairs.select(1, 1)}).argsort(true, 0, true);
  return pairs.index_select(0, order.slice(0, 0, 2 * scores.size(0)));
}

}  // namespace harmonium::detail
