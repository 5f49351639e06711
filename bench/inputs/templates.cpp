// Compiler load: many distinct instantiations of standard containers.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

template <int N>
struct Key {
  int value;
  bool operator<(const Key& o) const { return value * (N + 1) < o.value * (N + 1); }
};

template <int N>
long churn(int n) {
  using Cell = std::variant<Key<N>, std::string, std::vector<Key<N>>>;
  std::map<Key<N>, Cell> tree;
  std::unordered_map<int, std::shared_ptr<Key<N>>> index;
  std::vector<Key<N>> keys;
  for (int i = 0; i < n; ++i) {
    keys.push_back({i * 7919 % n});
    index[i] = std::make_shared<Key<N>>(keys.back());
    if (i % 2)
      tree[keys.back()] = std::to_string(i);
    else
      tree[keys.back()] = keys;
  }
  std::stable_sort(keys.begin(), keys.end());
  std::function<long(const Cell&)> weigh = [](const Cell& c) {
    return std::visit([](const auto& x) { return long(sizeof x); }, c);
  };
  long sum = long(index.size());
  for (const auto& entry : tree) sum += weigh(entry.second);
  return sum;
}

template <int... N>
long all(int n, std::integer_sequence<int, N...>) {
  return (churn<N>(n) + ...);
}

// NOLINTNEXTLINE(bugprone-exception-escape): it is compiled, and never run.
int main(int argc, char**) { return int(all(argc, std::make_integer_sequence<int, 3>()) & 1); }
