#include "analysis/page/rank_blocks.h"

#include <map>

namespace stallprof::analysis {

std::int64_t CoarsenMatrix(Table& matrix) {
  constexpr std::int64_t kMostBlocks = 256;
  if (std::ssize(matrix.rows) <= kMostBlocks * kMostBlocks) return 1;
  const auto number = [](Cell& cell) -> std::int64_t& { return std::get<std::int64_t>(cell); };
  std::int64_t last_rank = 0;
  for (std::vector<Cell>& row : matrix.rows) {
    last_rank = std::max({last_rank, number(row[0]), number(row[1])});
  }
  const std::int64_t size = last_rank / kMostBlocks + 1;
  std::map<std::pair<std::int64_t, std::int64_t>, std::vector<Cell>> blocks;
  for (std::vector<Cell>& row : matrix.rows) {
    for (const std::size_t rank : {0, 1}) number(row[rank]) -= number(row[rank]) % size;
    const auto [block, is_new] = blocks.try_emplace({number(row[0]), number(row[1])}, row);
    for (std::size_t i = 2; i < row.size() && !is_new; ++i)
      number(block->second[i]) += number(row[i]);
  }
  matrix.rows.clear();
  for (auto& [ranks, row] : blocks) matrix.rows.push_back(std::move(row));
  return size;
}

}  // namespace stallprof::analysis
