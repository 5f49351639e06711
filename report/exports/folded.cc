#include <algorithm>

#include "analysis/call_tree.h"
#include "report/exports/exports.h"
#include "report/units.h"

namespace stallprof::report {

void WriteFolded(const analysis::Selection& selection, std::ostream& out) {
  const std::int64_t unit = selection.event().counts_time ? 1000 : 1;
  std::string stack;
  std::vector<std::size_t> ends = {0};  // Of the stack's text at each depth.
  analysis::CallTree::TopDown(selection).ForEachNode(
      [&](const analysis::CallTree::Node& node, std::int64_t depth) {
        std::string name = Printable(selection.catalog().functions[node.function].name);
        std::ranges::replace(name, ';', ':');
        ends.resize(depth + 1);
        stack.resize(ends.back());
        stack += (depth == 0 ? "" : ";") + name;
        ends.push_back(stack.size());
        if (node.self_weight > 0)
          out << stack << ' ' << (node.self_weight + unit / 2) / unit << '\n';
      });
}

}  // namespace stallprof::report
