name: ampc
build:
  cmake: .
  kconfig: Kconfig
