#include "report/page/template.h"

namespace stallprof::report {

const char* PageTemplate() {
  return
#include "viewer.inc"
      ;
}

}  // namespace stallprof::report
