# Writes a page, with its style and its ES modules inside it, as a C++ string literal.
#
# The modules become one by losing their `import` statements and the word `export`. So their
# top-level names must be unique, and as it loads each may use only those before it.
function(stallprof_join_page output html css)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${html} ${css} ${ARGN})
  set(script "")
  foreach(module ${ARGN})
    file(READ ${module} text)
    string(REGEX REPLACE "\nimport [^;]*;" "" text "\n${text}")
    string(REPLACE "\nexport " "\n" text "${text}")
    string(APPEND script "${text}")
  endforeach()
  file(READ ${html} page)
  file(READ ${css} style)
  string(REPLACE "/* STYLE */" "${style}" page "${page}")
  string(REPLACE "/* SCRIPT */" "${script}" page "${page}")
  file(WRITE ${output}.new "R\"page(${page})page\"\n")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()
