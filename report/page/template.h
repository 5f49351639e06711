#pragma once

namespace stallprof::report {

// report/viewer/ as one page, with @DATA@ where its data go.
const char* PageTemplate();

}  // namespace stallprof::report
