use beamprof_engine::{Error, ErrorKind};
use pyo3::{PyErr, import_exception};

import_exception!(beamprof._base.errors, BeamprofError);
import_exception!(beamprof._base.errors, InputError);
import_exception!(beamprof._base.errors, PrivilegeError);
import_exception!(beamprof._base.errors, TargetError);
import_exception!(beamprof._base.errors, UsageError);

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Argument => UsageError::new_err(message),
        ErrorKind::Target => TargetError::new_err(message),
        ErrorKind::Input => InputError::new_err(message),
        ErrorKind::Privilege => PrivilegeError::new_err(message),
        ErrorKind::System => BeamprofError::new_err(message),
    }
}
