# RF_REQUIRE(VARIABLE, MODULE, DEBIAN-PACKAGE)
# A library that ringfeed cannot do without. The error names the package that brings it.
AC_DEFUN([RF_REQUIRE],
[PKG_CHECK_MODULES([$1], [$2], [], [AC_MSG_ERROR([$2 is missing; install $3, or run ./bootstrap build])])])
