//! What every store must do. `.ci/run` also runs this on S3, Azure and HDFS servers.

use std::io::Read;

use object_store::PutMode;

use super::Store;
use crate::storage::{Register, StorageError};

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Count {
    count: u32,
}

fn suite(store: &Store) {
    assert!(store.list().unwrap().is_empty() && store.folders().unwrap().is_empty());
    assert!(matches!(store.get("absent"), Err(StorageError::Missing { .. })));
    store.delete("absent").and_then(|()| store.folder("absent").delete_all()).unwrap();

    store.put("a/one", b"first".into(), PutMode::Create).unwrap();
    let again = store.put("a/one", b"second".into(), PutMode::Create);
    assert!(matches!(again, Err(StorageError::Taken { .. })), "{again:?}");
    assert_eq!(store.get("a/one").unwrap(), "first");
    store.put("a/one", b"third".into(), PutMode::Overwrite).unwrap();
    store.put("a/empty", Vec::new(), PutMode::Overwrite).unwrap();
    assert_eq!([store.get("a/one").unwrap(), store.get("a/empty").unwrap()], ["third", ""]);

    // It goes up in three parts.
    let (large, mut read) =
        (Vec::from_iter((0..17 << 20).map(|n: u32| (n % 251) as u8)), Vec::new());
    store.put_new("ab/large", large.clone()).unwrap();
    store.open_file("ab/large").unwrap().read_to_end(&mut read).unwrap();
    assert!(read == large);

    assert_eq!(store.list().unwrap(), ["a/empty", "a/one", "ab/large"]);
    assert_eq!(
        std::collections::BTreeSet::from_iter(store.folders().unwrap()),
        ["a".into(), "ab".into()].into()
    );
    store.folder("a").delete_all().unwrap();
    assert_eq!(
        (store.list().unwrap(), store.folders().unwrap()),
        (vec!["ab/large".into()], vec!["ab".into()])
    );

    let register = || Register::<Count>::new(store.folder("register"));
    let add = |value: &mut Count| {
        value.count += 1;
        Ok::<_, StorageError>(())
    };
    assert!(register().is_exclusive().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..6).for_each(|_| _ = register().update(add).unwrap()));
        }
    });
    assert_eq!(register().read().unwrap().count, 24);
}

#[test]
fn a_folder_passes_the_suite() {
    let folder = tempfile::tempdir().unwrap();
    suite(&Store::open(folder.path().to_str().unwrap(), &[]).unwrap());
}

/// `GEMSBOK_TEST_STORE` is a JSON array of an empty folder's URL and the client's options.
#[test]
#[ignore = "it needs a server, which .ci/run starts"]
fn a_server_passes_the_suite() {
    let named = std::env::var("GEMSBOK_TEST_STORE").unwrap();
    let (url, options): (String, std::collections::BTreeMap<String, String>) =
        serde_json::from_str(&named).unwrap();
    suite(&Store::open(&url, &Vec::from_iter(options)).unwrap());
}
