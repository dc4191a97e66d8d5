//! A wrong offset raises no error; it corrupts memory. So a C compiler checks every one.

use std::io::Write;
use std::process::{Command, Stdio};

use super::abi;

#[test]
#[ignore = "needs a C compiler and libfabric's headers"]
fn layouts_and_constants_are_those_of_the_installed_headers() {
    let mut claims = vec![
        format!("sizeof(struct fi_context2) == {}", abi::CONTEXT_BYTES),
        format!("sizeof(struct fi_av_attr) == {}", size_of::<abi::fi_av_attr>()),
        format!("sizeof(struct fi_cq_attr) == {}", size_of::<abi::fi_cq_attr>()),
        format!("sizeof(struct fi_msg) == {}", size_of::<abi::fi_msg>()),
        format!("sizeof(struct fi_cq_msg_entry) == {}", size_of::<abi::fi_cq_msg_entry>()),
        format!("sizeof(struct fi_cq_err_entry) <= {}", size_of::<abi::fi_cq_err_entry>()),
        format!("FI_VERSION(1, 9) == {}", abi::API_VERSION),
    ];
    for (name, value) in abi::CONSTANTS {
        claims.push(format!("(long long)({name}) == {value}LL"));
    }
    for (name, field, offset, size) in abi::FIELDS.iter().filter(|field| !field.1.starts_with('_'))
    {
        let field = field.trim_start_matches("r#");
        claims.push(format!("offsetof(struct {name}, {field}) == {offset}"));
        claims.push(format!("sizeof(((struct {name} *)0)->{field}) == {size}"));
    }
    assert!(claims.len() > 150 && compiler_agrees(&claims));
    assert!(!compiler_agrees(&["offsetof(struct fi_info, caps) == 0".into()]));
}

fn compiler_agrees(claims: &[String]) -> bool {
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-x", "c", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .expect("a C compiler is installed");
    let mut source = compiler.stdin.take().unwrap();
    for header in ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_ext"] {
        writeln!(source, "#include <rdma/{header}.h>").unwrap();
    }
    for claim in claims {
        writeln!(source, "_Static_assert({claim}, \"{claim}\");").unwrap();
    }
    drop(source);
    compiler.wait().unwrap().success()
}
