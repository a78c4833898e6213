/* The loadable extension. It starts Python inside DuckDB's process, and hands the entry point's arguments on.
   loadable.py defines LIBPYTHON, EXECUTABLE, and BOOTSTRAP, which is Python code with a place for each argument. */
#include <dlfcn.h>
#include <stdio.h>

#define PYTHON(name, type) ((type)dlsym(python, #name))

struct access {
    void (*set_error)(void *info, const char *message);
};

_Bool duckclust_init_c_api(void *info, struct access *access) {
    /* Global, since compiled modules such as NumPy look Python's symbols up in the process. */
    void *python = dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL);
    if (!python) {
        access->set_error(info, "duckclust cannot open " LIBPYTHON ". Run `duckclust extension` again.");
        return 0;
    }
    if (!PYTHON(Py_IsInitialized, int (*)(void))()) {
        PYTHON(Py_SetProgramName, void (*)(const void *))(L"" EXECUTABLE);
        PYTHON(Py_InitializeEx, void (*)(int))(0);
        PYTHON(PyEval_SaveThread, void *(*)(void))();
    }
    char code[sizeof BOOTSTRAP + 64];
    snprintf(code, sizeof code, BOOTSTRAP, info, (void *)access);
    int gil = PYTHON(PyGILState_Ensure, int (*)(void))();
    int failed = PYTHON(PyRun_SimpleString, int (*)(const char *))(code);
    PYTHON(PyGILState_Release, void (*)(int))(gil);
    if (failed) access->set_error(info, "duckclust could not start. Python has written why to the error stream.");
    return !failed;
}
