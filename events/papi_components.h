// What the values of PAPI's components mean. PAPI has a field for that, which none of them sets.
#pragma once

#include <string>

namespace stallprof::events {

enum class PapiValue {
  kCount,
  kWrappingEnergy,  // PAPI makes up for one wrap of its register between two reads, and no more.
  kReading,         // Such as a temperature or a power limit.
  kProgramsOwn,     // Counted through a library that the program itself calls.
};

PapiValue KindOfPapiValue(const std::string& component, const std::string& event);

}  // namespace stallprof::events
