#include "binary/demangle.h"

#include <gtest/gtest.h>

namespace stallprof::binary {
namespace {

TEST(Demangle, CxxNamesLoseTheirSignature) {
  const std::vector<std::pair<const char*, const char*>> names = {
      {"_ZN9LAMMPS_NS9PairLJCut7computeEii", "LAMMPS_NS::PairLJCut::compute"},
      {"_ZNKSt6vectorIiSaIiEE4sizeEv", "std::vector<int, std::allocator<int> >::size"},
      {"_Z3maxIdET_S0_S0_", "max<double>"},
      {"_Z4makeIiESt4pairIT_jEv", "make<int>"},
      {"_ZN12_GLOBAL__N_14stepEv", "(anonymous namespace)::step"},
      {"_ZN1AclEi", "A::operator()"},
      {"_ZN1AltERKS_", "A::operator<"},
      {"_ZN1AptEv", "A::operator->"},
      {"_ZlsIiER1AS1_T_", "operator<< <int>"},
      {"_ZNK1AcvdEv", "A::operator double"},
      {"_Znwm", "operator new"},
      {"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()"},
      {"_Z4nameB5cxx11v", "name"},
      {"_Z5solvePd.constprop.0.isra.0", "solve"},
      {"_Z5solvePd._omp_fn.1", "solve._omp_fn.1"},
      {"_ZN4mesh5cellsE", "mesh::cells"},
      {"_Znot_a_name", "_Znot_a_name"},
  };
  for (const auto& [symbol, name] : names) EXPECT_EQ(Demangle(symbol, false), name);
}

TEST(Demangle, FortranNamesOfEachCompiler) {
  EXPECT_EQ(Demangle("__grid_MOD_relax", false), "grid::relax");
  EXPECT_EQ(Demangle("grid_mp_relax_", true), "grid::relax");
  EXPECT_EQ(Demangle("_QMgridPrelax", false), "grid::relax");
  EXPECT_EQ(Demangle("dgemm_", true), "dgemm");
  EXPECT_EQ(Demangle("dgemm_", false), "dgemm_");
  EXPECT_EQ(Demangle("main.cold", false), "main");
}

TEST(Demangle, UnqualifiedNameSkipsScopesAndArguments) {
  EXPECT_EQ(UnqualifiedName("ns::Pool<a::b>::xmalloc<c::d>"), "xmalloc");
  EXPECT_EQ(UnqualifiedName("plain"), "plain");
}

}  // namespace
}  // namespace stallprof::binary
