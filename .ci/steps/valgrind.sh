# The unsafe paths under memcheck: the built-in runtime's tests, the C library, and the two vendor runtimes' behaviour.

binary() {
  cargo test --no-run 2>&1 | sed -n "s|.*Executable tests/$1/main.rs (\(.*\))|\1|p"
}
memcheck=(valgrind --quiet --error-exitcode=1 --fair-sched=yes --suppressions="$PWD/.ci/valgrind.supp")

# The tests that are left out only repeat a path many times, or unpack a large archive.
repeating=(deep_recursion random_programs every_type_sorts many_models updates:: a_wrong_guess table_cells::)
leaks=(--leak-check=full --errors-for-leak-kinds=definite --show-leak-kinds=definite)
"${memcheck[@]}" "${leaks[@]}" "$(binary builtin)" "${repeating[@]/#/--skip=}"
DLR_TEST_RUNNER="${memcheck[*]} ${leaks[*]}" "$(binary capi)" alone::
"${memcheck[@]}" "$(binary runtimes)" behaviour::
# The parent's side alone, since valgrind does not follow a worker.
"${memcheck[@]}" "$(binary isolated)" a_crash_is_an_error_that_says_what_happened::builtin memory::both
