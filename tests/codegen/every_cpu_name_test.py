"""Compares the instructions of every name that --cpu takes with GCC's, where cpu_names_test.py takes a sample."""

import cpu_names_test


class EveryCpuNameTest(cpu_names_test.CpuNamesTest):
    STRIDE = 1
